"""Reading the turn in progress out of a run's messages."""

from attrs import evolve

from toolstate.engine.guided.catalog import Catalog
from toolstate.engine.guided.plan import AMBIGUOUS, NOT_FOUND, Plan
from toolstate.engine.guided.questions import Questioner
from toolstate.engine.guided.request import UserRequest
from toolstate.engine.guided.turn import Turn
from toolstate.engine.guided.words import stems
from toolstate.engine.guided.writes import orders
from toolstate.states.messages import Message, Result
from toolstate.states.run import OrchestrationState

_EARLIER_MESSAGES = 10  # of the user's, searched for a value


def current_turn(
    run: OrchestrationState, system: str, catalog: Catalog, model: Questioner, plan: Plan
) -> Turn:
    messages = run.messages
    asked = [at for at, each in enumerate(messages) if each.role == "user"][::-1]
    said = [messages[at].text for at in asked[: _EARLIER_MESSAGES + 1]] or [""]
    request, *earlier = map(UserRequest.read, said)
    history, last = run.execution_history, _last_results(messages)
    turn = Turn(catalog, model, request, earlier, system, history, last, plan)
    if earlier and _left_a_gap(messages[asked[1] : asked[0]], catalog) and _is_bare(turn):
        whole = UserRequest.read(f"{request.text.rstrip('.')}. {earlier[0].text}")
        return evolve(turn, request=whole, earlier=earlier[1:])
    return turn


def _left_a_gap(turn: list[Message], catalog: Catalog) -> bool:
    """Whether a turn made no write, and ended by saying which value it lacked."""
    reads = {each.name for each in catalog.entries.values() if not each.acts}
    answer = turn[-1].text if turn[-1].role == "assistant" else ""
    lacked = f"because {AMBIGUOUS}" in answer or f"because {NOT_FOUND} a value" in answer
    return lacked and all(each.result.tool in reads for each in turn if each.result)


def _is_bare(turn: Turn) -> bool:
    """Whether the request is a value and no more, such as "The Ulysses one." or "Loan 82"."""
    request, named = turn.request, turn.named(turn.request)
    rest = request.topics - turn.catalog.vocabulary - stems(" ".join(named))
    doubtful = request.asks or request.says(r"no|not|\w+n't") or orders(turn)
    return bool(named or any(map(str.isdigit, request.text))) and not rest and not doubtful


def _last_results(messages: list[Message]) -> list[Result]:
    results: list[Result] = []
    began = False
    for message in reversed(messages):
        if message.role == "user" and results:
            break
        began = began or message.role == "user"
        if began and message.result:
            results.append(message.result)
    return results[::-1]
