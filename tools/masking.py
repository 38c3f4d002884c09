"""Hiding the passwords and keys of URLs and connection strings, before a text is logged or sent on.

Each pattern either consumes what it scans or looks a bounded way ahead, so the time is linear.
"""

import re

MASK = "***"

# This is what follows a scheme, up to the next URL. JSON may write each slash as `\/`.
_AFTER_SCHEME = re.compile(
    r'(?P<web>https?|wss?)?:(?:\\?/){2}(?P<rest>(?:(?!://)[^\s"])*)', re.IGNORECASE
)
_USER_AND_PASSWORD = re.compile(r"[^:/?#\[]*:(?!\d*(?!\w))")
_PATH_SEGMENT = re.compile(r"(?<=/)[\w%:=~+-]{20,}")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{16,}")

# A query needs no scheme before it, since the errors of `requests` name only a path and query.
_QUERY_VALUE = re.compile(r"""([?&#][\w.%\[\]$-]+=)(?:[^\s&"'<>]|'(?=\w))+""")
_BARE_QUERY = re.compile(r"(?<=\?)[\w%~+-]+(?![^&#'),])")

# These are the keywords under which libpq, ODBC, JDBC, ADO.NET, Azure and AWS take a secret.
_KEYWORD_VALUE = re.compile(
    r"""(?P<name>(?:password|passwd|pwd|secret|token|signature|(?:api|access|account|private|secret)[_-]?key)
                 (?:=|[ ]=[ ]))
        (?!\*\*\*)
        (?: \\'[^']*'?                  # A repr escapes the quotes of a quoted value.
          | '(?:\\.|''|[^'\\\n])*'?
          | "(?:\\.|""|[^"\\\n])*"?
          | \{(?:\}\}|[^}\n])*\}?       # ODBC quotes with braces.
          | [^\s;=][^;=\n]{0,128}(?=;)  # A value may hold spaces where semicolons part the pairs.
          | \S+?(?=['")]{0,4}(?:\s|$)|;[\w ]{1,40}=) )""",
    re.IGNORECASE | re.VERBOSE,
)

# Go's MySQL driver writes `user:password@tcp(host)`, and Oracle's writes `user/password@host:port`.
_WITHOUT_SCHEME = re.compile(
    r"(?<![^\s'\"=(:])[\w.-]+[:/](?!/)[^\s'\"]{1,128}@(?=tcp\(|unix\(|//|[\w.-]{1,253}:\d)"
)


def masked(text: str) -> str:
    """Return `text` with `***` for each secret of a URL or connection string.

    Every value of a query is hidden, because a server may call its key by any name.
    """
    text = _AFTER_SCHEME.sub(_masked_url, text)
    text = _WITHOUT_SCHEME.sub(_masked_login, text)
    text = _QUERY_VALUE.sub(rf"\1{MASK}", text)
    return _KEYWORD_VALUE.sub(rf"\g<name>{MASK}", text)


def _masked_url(url: re.Match[str]) -> str:
    rest = url["rest"]
    scheme = url[0].removesuffix(rest)
    authority = re.split(r"[/?#]|;\w+=", rest, maxsplit=1)[0]
    password = _USER_AND_PASSWORD.match(rest)
    # People leave `/`, `#` and `@` unescaped in a password, so the login runs to the last `@`.
    # Only on the web is `host:8080/@name` likelier to be a port and a path.
    if "@" in rest and (
        "@" in authority or password or (":" in authority and not url["web"] and "=" not in rest)
    ):
        rest = MASK + rest[rest.rindex("@") :]
    elif password:
        rest = MASK  # The URL was cut short before its `@`.
    return scheme + _BARE_QUERY.sub(MASK, _PATH_SEGMENT.sub(_masked_segment, rest))


def _masked_segment(segment: re.Match[str]) -> str:
    """Hide a part of a path that looks random, as the key in a webhook's URL does."""
    for run in _UNBROKEN.findall(segment[0]):
        if not run.isalpha() and not run.isdigit():
            return MASK
    return segment[0]


def _masked_login(login: re.Match[str]) -> str:
    return login[0] if MASK in login[0] else f"{MASK}@"
