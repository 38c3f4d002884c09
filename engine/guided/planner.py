"""From a request to a plan: its condition, its writes, and the reads that answer its questions."""

from collections.abc import Sequence
from itertools import pairwise

from attrs import evolve

from toolstate.engine.forms.wording import Wording
from toolstate.engine.guided.arguments import steps_for
from toolstate.engine.guided.catalog import Entry
from toolstate.engine.guided.checker import check, unspent, unused
from toolstate.engine.guided.errand import Doubt, Errand, each
from toolstate.engine.guided.lookups import MOST_LISTED, source
from toolstate.engine.guided.reading import condition, further, is_general, reads_of
from toolstate.engine.guided.roles import EFFECTS, acts, with_roles
from toolstate.engine.guided.runner import calls, holds
from toolstate.engine.guided.searching import is_excepted
from toolstate.engine.guided.words import found, place, quotes, stems, terms, unquoted, words
from toolstate.engine.reader.question import record, several
from toolstate.states import plans as p
from toolstate.states.values import brief

Part = tuple[str, str]  # This is a role, and the words that have it.
Action = tuple[Entry, str]
_MOST_ACTIONS = 5
_SHORT = {"type": "string", "maxLength": 30}
_ORDER = {"anyOf": [record(order={"enum": ["plain"]}), record(order={"enum": ["if"]}, word=_SHORT)]}
_NO_WRITE = p.Stop("I changed nothing, because I found no tool for that.")
_NO_ACTION = 4  # A part with no more words, and no tool's name among them, is only a detail.


def plan(errand: Errand, required: Sequence[str]) -> p.Plan:
    """The plan also calls the `required` tools."""
    catalog = errand.catalog
    parts = _parts(errand) if catalog.writes else [("ask", errand.request)]
    questions = [text for role, text in parts if role == "ask" and not errand.reply[1]]
    steps, planned = _orders(errand, [each for each in parts if each[0] != "ask"], questions)
    if required and steps == [_NO_WRITE]:
        steps, planned = [], ""  # A required tool may be the one that the order is for.
    if questions[1:] and not steps and is_general(errand):
        questions = []  # Small talk looks less like itself when it is cut into pieces.
    is_stopped = _stops(steps)
    for text in questions if catalog.tools else ():
        part = evolve(errand, text=text, background=errand.request.partition(text)[0].strip())
        if steps or not is_general(part):
            tool = source(part, text, catalog.reads or catalog.writes)
            reads = [] if acts(errand, tool) else _looked(part, tool)
            steps += [] if is_stopped and _stops(reads) else reads
    called = {each.get("tool") for step in steps for each in p.parts(step)}
    for tool in [catalog.tools[n] for n in required if n in catalog.tools.keys() - called]:
        if not _stops(steps) and not acts(errand, tool):
            steps += _looked(errand, tool)
        elif not _stops(steps) and not is_excepted(errand, f"{tool.name} ({tool.summary})"):
            more = _writes(errand, [(tool, errand.request)])
            steps = more if _stops(more) else steps + more
    errand.doubts += [f'I could not check "{each}".' for each in unspent(errand, steps)]
    if planned and not _stops(steps) and (left := unused(planned, steps)):
        errand.doubts.append(f"I have made no use of {brief(', '.join(left), 300)}.")
    return p.Plan(errand.request, tuple(steps), tuple(dict.fromkeys(errand.doubts)))


def _stops(steps: Sequence[p.Node]) -> bool:
    return any(isinstance(each, p.Stop) for step in steps for each in p.parts(step))


def _parts(errand: Errand) -> list[Part]:
    """The request, cut where the model says that another part begins."""
    text = bare = errand.request
    for quote in quotes(text):
        bare = bare.replace(quote, "\0" * len(quote))
    one = {"anyOf": [record(**{role: _SHORT}) for role in ("do", "if", "ask")]}
    grammar = record(parts=several(one, _MOST_ACTIONS + 3, 1))
    said = [
        next(iter(each.items()))
        for each in errand.answer("parts", unquoted(text), grammar)["parts"]
    ]
    cuts: dict[int, str] = {}
    for role, begins in said:
        at = max(cuts, default=-1) + 1
        starts = (place(" ".join(begins.split()[:size]), bare[at:]) for size in (2, 1))
        if first := next(filter(None, starts), None):
            cuts[at + first.start()] = role
        elif role == "if":  # A condition must not be lost with its words.
            cuts[min(at, len(text))] = role
    cuts = dict(zip([0, *list(cuts)[1:]], cuts.values(), strict=False)) or {0: said[0][0]}
    opening = " ".join(words(text)[:1])
    is_a_verb = errand.catalog.reads and any(t.is_named(opening) for t in errand.catalog.writes)
    if "?" not in text and cuts[0] == "ask" and is_a_verb:
        cuts[0] = (
            "do"  # A request that opens with the name of a write, and asks nothing, is an order.
        )
    cuts = _with_condition(errand, cuts, bare)
    has_order = "do" in cuts.values() or quotes(text)
    parts: list[Part] = []
    for role, (start, end) in zip(cuts.values(), pairwise([*cuts, len(text)]), strict=True):
        part = role, text[start:end]
        parts[-1:] = _joined(errand, parts[-1], part) if parts else [part]
    parts = _with_details(errand, parts) if has_order else parts
    roles = {role for role, _ in parts}
    # An order that was taken for a question has not been searched for a condition.
    if "do" in roles - {*cuts.values()} and "if" not in roles and (word := _if_word(errand)):
        errand.doubts.append(f'I have not checked what follows "{word}".')
    return parts


def _with_details(errand: Errand, parts: list[Part]) -> list[Part]:
    """The model takes many a detail of an order, such as "due on Monday", for a question."""
    kept: list[Part] = []
    for role, text in parts:
        is_doubtful = role == "ask" and "?" not in unquoted(text)
        if is_doubtful and errand.choose("changes", unquoted(text), EFFECTS) == "acts":
            goes_on = kept and kept[-1][0] == "do" and kept[-1][1].rstrip().endswith(",")
            role, text = "do", (kept.pop()[1] if goes_on else "") + text
        kept.append((role, text))
    return kept


def _with_condition(errand: Errand, cuts: dict[int, str], text: str) -> dict[int, str]:
    """A missed condition would let a write through, so the model is also asked for its word."""
    is_plain = "do" in cuts.values() and "if" not in cuts.values()
    if is_plain and (word := place(_if_word(errand), text)):
        later = {at: role for at, role in cuts.items() if at > word.start()}
        cuts = {0: "if"} | later if "do" in later.values() else cuts | {word.start(): "if"}
    # What follows the first order of a condition may be its "otherwise", unless it is a question.
    cuts, roles = dict(sorted(cuts.items())), list[str]()
    for start, end in pairwise([*cuts, len(text)]):
        may_order = "do" in roles and "if" in cuts.values() and "?" not in text[start:end]
        roles.append("do" if cuts[start] == "ask" and may_order else cuts[start])
    return dict(zip(cuts, roles, strict=True))


def _if_word(errand: Errand) -> str:
    """A small model sees a condition in many a plain order, so its word is also judged alone."""
    text = unquoted(errand.request)
    word = found(errand.answer("condition", text, _ORDER).get("word", ""), text)
    if word and errand.choose("joint", word, ["if", "none"]) != "if":
        errand.doubts.append(f'I took "{word}" to set no condition.')
        return ""
    return word


def _joint(errand: Errand, near: str) -> str:
    return str(errand.choose("joint", near, ["and", "otherwise", "none"]))


def _joined(errand: Errand, one: Part, other: Part) -> list[Part]:
    """Two parts, or one if the model has cut where no clause can end."""
    roles, before = {one[0], other[0]}, unquoted(one[1]).split()
    is_apart = "if" in roles or any(word[-1] in ".,;:!?" for word in before[-2:])
    is_apart = is_apart or (other[0] == "ask" and "?" in other[1])
    if roles == {"if"} or (len(before) < 3 and "if" not in roles):
        is_apart = False
    elif not is_apart:
        is_apart = any(_joint(errand, w) != "none" for w in [before[-1], *words(other[1])[:1]])
    return [one, other] if is_apart else [("do" if "do" in roles else one[0], one[1] + other[1])]


def _orders(errand: Errand, parts: list[Part], questions: list[str]) -> tuple[list[p.Node], str]:
    """The steps for the orders, and the words that those are for. An order that changes nothing
    is added to the `questions`."""
    tests = [text.strip() for role, text in parts if role == "if"]
    then = [text for role, text in parts if role == "do"]
    if not then:  # The order may be hidden in the condition, so nothing is claimed for it.
        questions += tests
        return [], ""
    if not tests:
        return _plain_orders(errand, then, questions)
    before = errand.request[: errand.request.find(tests[0])]
    errand = evolve(errand, premise=tests[0])
    try:
        if tests[1:] or not tests[0]:
            raise Doubt("I can check only one condition, and could not tell which it is")
        test = condition(evolve(errand, text=tests[0], background=before.strip()))
        is_met = holds(errand, test)
    except Doubt as doubt:
        return [p.Stop(f"I changed nothing, because {doubt}.")], ""
    split = next((at for at in range(1, len(then)) if _is_else(errand, then[at])), len(then))
    then, otherwise = then[:split], then[split:]
    taken = then if is_met else otherwise
    errand = evolve(errand, background=" ".join([*questions, tests[0], *([] if is_met else then)]))
    unmet = p.Stop(f'I changed nothing, because the condition "{tests[0]}" does not hold.')
    steps = tuple(_writes(errand, _actions(errand, taken))) or (_NO_WRITE if taken else unmet,)
    test = evolve(test, then=steps) if is_met else evolve(test, otherwise=steps)
    return [test], " ".join([tests[0], *taken]) if taken else ""


def _plain_orders(
    errand: Errand, texts: list[str], questions: list[str]
) -> tuple[list[p.Node], str]:
    """The model words no answer to an order for a change, since it might claim to have made it."""
    actions, whole = _actions(errand, texts), "".join(texts)
    steps = _writes(errand, actions) or [_NO_WRITE]
    is_doubtful = _stops(steps) and not any(tool.is_named(whole) for tool, _ in actions)
    if is_doubtful and errand.choose("changes", unquoted(whole), EFFECTS) == "informs":
        questions.append(whole)
        return [], ""
    return steps, " ".join(texts)


def _is_else(errand: Errand, order: str) -> bool:
    before, _, after = errand.request.rpartition(order)
    near = [*unquoted(before).split()[-4:], *unquoted(order + after).split()[:2]]
    return _joint(errand, " ".join(near)) == "otherwise"


def _actions(errand: Errand, texts: list[str]) -> list[Action]:
    """A tool for each order. Words with no tool of their own belong to the order beside them."""
    actions: list[Action] = []
    lead = ""
    for text in texts:
        writes = {
            t.name: t for t in errand.catalog.nearest(errand.catalog.writes, text, MOST_LISTED)
        }
        tool = None
        if (
            not actions
            or len(words(text)) > _NO_ACTION
            or any(t.is_named(text) for t in writes.values())
        ):
            lines = [*(each.line for each in writes.values()), f"Request: {unquoted(text).strip()}"]
            tool = writes.get(errand.choose("tool", "\n".join(lines), [*writes, "none"]))
        if actions and (tool in (None, actions[-1][0]) or _amends(errand, tool, actions[-1][0])):
            actions[-1] = actions[-1][0], actions[-1][1] + text
        elif tool and acts(errand, tool):
            actions.append((tool, text if actions else lead + text))
        else:
            lead += text
    return actions


def _amends(errand: Errand, tool: Entry | None, before: Entry) -> bool:
    """Whether a tool would change what `before` makes, as in "add a job and give it to Ida"."""
    if not tool or words(tool.name)[-1:] != words(before.name)[-1:]:
        return False
    return bool(
        with_roles(errand, tool).having("field") and not with_roles(errand, before).having("id")
    )


def _writes(errand: Errand, actions: list[Action]) -> list[p.Node]:
    """The steps of all the actions, or else only why one of them cannot be done."""
    stops: list[p.Node] = []

    def planned(action: Action) -> Sequence[p.Node]:
        tool, text = action
        others = [errand.background, *(other for _, other in actions[: actions.index(action)])]
        part = evolve(errand, text=text.strip(), background=" ".join(others).strip())
        try:
            if len(actions) > _MOST_ACTIONS:
                raise Doubt(f"it involves more than {_MOST_ACTIONS} actions")
            # Where no tool fits, a small model takes the nearest.
            asked = f"Function: {tool.line}\nRequest: {unquoted(part.text)}"
            verbs = stems(" ".join(words(text)[:1])) & tool.stems
            verbs |= terms(" ".join(words(tool.summary)[:1])) & terms(unquoted(text))
            is_named = verbs or tool.is_named(errand.request)
            if not is_named and not errand.agrees("meant", asked):
                raise Doubt("you may mean something else. If you mean it, name it")
            steps = steps_for(part, tool, writes=True)
            for step in steps:
                check(part, with_roles(errand, tool), step)
                calls(part, step)
            if errand.cut:
                raise Doubt(errand.cut[0])
        except Doubt as doubt:
            asked = (
                Wording("", {}).question(doubt.lacks)
                if doubt.lacks and not doubt.lacks.is_key
                else ""
            )
            told = f"I did not run {tool.name}, because {doubt}. {asked}".strip()
            stops.append(p.Stop(told, doubt.lacks.name if doubt.lacks else ""))
            return []
        return steps

    steps = [step for more in each(planned, actions) for step in more]
    spoken = " ".join(text for _, text in actions)
    for tool in errand.catalog.writes:
        if tool.is_named(spoken) and not any(tool.is_named(t.name) for t, _ in actions):
            errand.doubts.append(f"I have not run {tool.name}, which you may have asked for.")
    return stops[:1] or steps


def _looked(errand: Errand, tool: Entry) -> list[p.Node]:
    try:
        return further(errand, reads_of(errand, tool))
    except Doubt as doubt:
        return [p.Stop(f"{doubt}.")]
