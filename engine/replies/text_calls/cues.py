"""The words by which the prose around a call tells what the call is there for."""

import re


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{words})(?![a-z])", re.VERBOSE | re.IGNORECASE)


# The call is only shown.

EXAMPLE = _any_of(
    r"""(?<![@.])(examples?|samples?)(?!\.\w) | e\.g | for\ instance | like\ (this|so) | syntax
    | (illustrat|demonstrat|hypothetical)\w* | suppose | imagine | let.s\ say
    | (for|as\ a)\ reference | dry\ run
    | ejemplo | exemple | exemplo | esempio | beispiel | пример
    | 例如 | 示例 | 比如 | 例えば"""
)
TEACHING = _any_of(
    r"""(?<!JSON\ )(?<!correct\ )(?<!right\ )(?<!proper\ )(?<!valid\ )format
    | template | snippet | convention | documentation | docs | tutorial | usage | signature
    | placeholders? | pseudo\w* | looks?\ like | explain\w* | describe | teach
    | (you|to)\ understand | understanding | test\ case
    | show(ing)?\ (you\ )?(how|what|(a|the)\ (\w+\ )?call) | (can|to)\ copy | paste | wrap(s|ped)?
    | (in|from|with)\ (Python|JavaScript|code) | your\ (\w+\ )?(code|script|terminal|program|test)
    | how\ (to|you|one|it.s|it\ (is|works)|(a|the)\ (\w+\ )?call)
    | (of|in|about)\ a\ (\w+\ )?call | mock | dummy | demo | notation | in\ theory | chapter
    | (the|this)\ shape | (correct|right|proper|usual)\ way
    | se\ escribe | s.écrit | sieht\ .{0,20}aus | 格式"""
)
DESCRIPTION = _any_of(
    r"""would(?!\ like|\ be\ (happy|glad)) | could | might
    | (you|one)(\ (can|may|should|need|must|will|just)|.d|.ll)
    | I.d(?!\ like|\ be\ (happy|glad)) | how | such\ as | (?<!JSON\ )format(ted)? | writ(e|es|ten)
    | show[ns]? | means | specifies | typical(ly)? | usually | tags? | schema | structure
    | says? | said | reads | contain(s|ed) | quot(e|es|ed) | called | used | ran | made | sent
    | returned | earlier | previous(ly)? | available | (client|server|parser|model)s? | sources?
    | (call|request)\ was | (is|are)\ (\w+ed|valid) | code | line | tried | included | returns
    | ^(try|call|run|use)\ (this|it|the\ following) | \?$
    | outputs | emits? | sends | ^to\ \w+ | you\ asked | these\ (tools|functions)"""
)

# With no announcement, whoever talks of calls is more likely to show one than to make one.
TALK_OF_CALLS = _any_of(
    r"""calls? | tools? | functions? | one | the\ following | below | here\ is | here.s
    | qwen | llama | mistral | gemma | hermes
    | llamadas? | chamadas? | appels? | aufrufe? | chiamat[ae] | вызов\w*"""
)

# The call is not to run, or not yet.

REFUSAL = _any_of(
    r"""(not|never|cannot|\w+n.t|without|no\ (need|reason)\ to)
      (\ (going|able|allowed)\ to)?(\ actually|\ be)?
      \ (run|execut|call|send|invok|do(?![a-z])|use|make\ th(e|is|at))\w*
    | refuse | decline | avoid | skip | ignored? | hold\ off | wait\ (for\ you\w*|until) | postpone
    | (do|does)\ nothing | nothing\ (is|was|will)"""
)
RETRACTION = _any_of(
    r"""(?<!please\ )wait[,.!] | actually | never\ mind | scratch\ that | disregard | oops | wrong
    | mistake | instead | on\ second\ thought | ^\W*(no|but)"""
)
CONDITION = _any_of(
    r"""^(if|when|whenever|once|later|tomorrow)(?!\ (I\ (have|get)|it\ returns))
    | (if|once|when|after|unless|until|as\ soon\ as|provided)\ you(?!\ (need|have\ any))
    | before\ I | next\ time | (it|this|that|following)\ (later|after|tomorrow|tonight)
    | (pending|awaiting)\ (approval|confirmation)
    | (shall|should|may|can)\ I | (want|like)\ me\ to | (please|you|to)\ (confirm|approve)(?!\ th)
    | your\ (approval|confirmation|permission|go-ahead)"""
)

# The call is meant.

_I_WILL = r"""(let\ me | let.s | (I|we)(.ll|\ will|\ shall|\ should|\ must|\ (need|have|want)\ to
    |(.m|.re|\ am|\ are)\ (now\ )?(going|about)\ to))
    (\ (now|just|first|then|also|\w+ly|go\ ahead\ and|need\ to|have\ to|try\ to))*+"""
ANNOUNCEMENT = _any_of(
    rf"""{_I_WILL}\ (add|book|calculate|call|cancel|check|compute|consult|convert|create|delete
        |do|execute|fetch|find|get|grab|help(?!\ (you\ )?with\ (?!th(at|is)))|invoke|issue|list
        |look(?!\ at\ an?\b)|make(?!\ (it|this|that))|open|perform|place|proceed|process|pull|query
        |read|refund|remove|request|retrieve|retry|run|save|search|send|set|start(?!\ with)|try
        |update|use|verify)
    | (^|(I.m|I\ am|now|ok|okay|sure),?\ )
      (calling|checking|fetching|looking|getting|searching|running|invoking|querying|using
        |executing|retrying|trying\ again)
      (?!.*\b(is|are|takes|needs|requires|works|gives|returns|involves)\b)
    | let\ me\ see | one\ (moment|sec|second) | just\ a\ (moment|second) | please\ (wait|hold)
    | hold\ on | voy\ a | déjame | je\ vais | ich\ (werde|schaue|prüfe) | 我来 | 让我 | 我将"""
)
# Any other verb will do before a call in the model's own tags, unless it is one of talking.
RESOLVE = _any_of(
    rf"""{_I_WILL}\ (?!(not|never|know|walk|quote|repeat|say|break|mention|look\ at|start\ with
        |(write|give)(\ you|\ out)?\ (how|what|(a|the)\ (\w+\ )?call))\b)\w+"""
)
HANDOVER = _any_of(
    r"""^(sure|ok|okay|certainly|of\ course|alright|got\ it|assistant|action|json)\W*$
    | ^((tool|function)[\ _])?calls?\W*$ | here\ you\ go
    | here(.s|\ is|\ are)\ (the\ .{0,30}(calls?|request)|a\ JSON\ for\ a\ function\ call)
    | ^(thought:\ )?(I\ need|the\ user\ (wants|needs|is\ asking))
    | (happy|glad)\ to\ help | I\ can\ (help|do\ th(at|is)|check|look|get|find)"""
)
OBJECT = _any_of(r"(call|calling|use|using|run|invoke|with|via)\W*$")
OUTLOOK = _any_of(
    r"""^(this|that|it)(\ call)?(\ will|.ll|\ should) | let\ me\ know | ^then\ I
    | (once|when|after|as\ soon\ as)\ (I\ (have|get)|it\ returns)"""
)

# What is looked up may be anything, an example or a condition too. Such words are no cue.
SUBJECT = _any_of(
    r"""(search|look)(ing)?\ (for|up)(\ (the|an?|some))?\ \w+
    | (check|see|find\ out)\ if\ \w+
    | (check|find\ out)\ (what|how)\ (?!(it|this|that|an?)\ |[^,.:]*call)[^,.:\n]*
    | (check|fetch|get|read|retrieve|query|search)\ (the|your)\ (\w+\ )?
      (docs|documentation|usage|template|signature|chapter)"""
)
NAMING = _any_of(r"(the\ `? | (?:I.ll|I\ will|let\ me)\ (?!use|call) | (?=[a-z]++_))(\w++)")
