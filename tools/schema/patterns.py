"""The regular expressions of a schema."""

import functools
import re
from collections.abc import Callable

from toolstate.states.errors import UsageError
from toolstate.states.values import brief


@functools.lru_cache(maxsize=1024)
def searcher(pattern: str) -> Callable[[str], object]:
    """Finds `pattern` in a text. A schema may be written for Python or for JavaScript."""
    try:
        return re.compile(pattern).search
    except re.error:
        import regress

    # JavaScript's Unicode mode is used only where a pattern needs it, as \p{L} does, because that
    # mode refuses common patterns such as [\w-.].
    flags = "u" if re.search(r"\\[pP]|\\u\{|[^\x00-\uffff]", pattern) else ""
    try:
        find = regress.Regex(pattern, flags).find
    except (regress.RegressError, UnicodeError) as error:
        raise UsageError(f"the pattern {brief(pattern)} is not valid: {error}") from None
    return lambda text: find(re.sub("[\ud800-\udfff]", "\ufffd", text))
