"""Mask secrets in text and leave the code around them alone.

Bounded patterns find candidates in the original text; the shape of each value then decides
whether it is a secret or a name, an expression or a placeholder.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

MARKER = "[redacted: secret value]"

_Span = tuple[int, int]

# A search holds the GIL, so long text is searched a window at a time. The overlap is longer
# than any match of a pattern that is searched for.
_WINDOW = 8192
_OVERLAP = 1024

# The start of a token that needs no label. _TOKEN_REST takes the remainder.
_VENDORS = (
    r"eyJ[\w-]{8,400}+\.[\w-]{0,8}+|eyJ[\w-]{400}",  # JWT, JWE
    r"sk-[\w-]{20,64}|sk_[a-z]{0,8}_?[A-Za-z0-9]{20,64}|rk_(?:live|test)_\w{16,64}",
    r"gh[pousr]_\w{30,64}|github_pat_\w{30,64}|gl(?:pat|dt|rt|ptt|cbt|oas)-[\w-]{20,64}",
    r"AKIA[A-Z0-9]{16}\b|ASIA[A-Z0-9]{16}\b|AIza[\w-]{35}|GOCSPX-[\w-]{24}|ya29\.[\w-]{20,64}",
    r"xox[a-z][-.][\w-]{20,64}|xapp-\d-[\w-]{20,64}|xai-\w{40,64}|xkeysib-\w{40,64}",
    r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40}|rubygems_\w{48}|dckr_pat_[\w-]{24}|hf_[A-Za-z]{34}",
    r"SG\.[\w-]{22}\.[\w-]{43}|SK[0-9a-f]{32}\b|key-[0-9a-f]{32}\b|whsec_\w{24,64}",
    r"do[opr]_v1_\w{64}|dapi[0-9a-f]{32}|dp\.(?:pt|st|sa)\.[\w.-]{40}|hv[sb]\.[\w-]{24,64}",
    r"shp(?:at|ss|ca|pa)_\w{32}|sq0(?:atp|csp)-[\w-]{22}|sbp_\w{40}|sb_secret_[\w-]{24}",
    r"gsk_\w{40,64}|r8_\w{37}|pplx-\w{40}|lin_api_\w{40}|ntn_\w{40}|figd_[\w-]{40}",
    r"glsa_\w{40}|sntry[su]_\w{40}|PMAK-[\w-]{40}|ATATT3[\w-]{40}|tskey-[\w-]{30,64}",
    r"AGE-SECRET-KEY-1\w{58}|:AA[\w-]{33}(?<=\d{6}.{36})",  # the second is Telegram's
)
_TOKEN_REST = r"[\w-]*+(?:\.[\w-]{16,}+){0,4}+"
_JWT_REST = r"[\w-]*+(?:\.{1,2}[\w-]{2,}+){0,4}+"

# A name that holds one of these words, then what ties a value to it.
_WORDS = ("key", "token", "secret", "pass", "pw", "psk", "auth", "cred", "sig")
_NEXT_LINE = r"(?:\n[-+]?[ \t]{1,80}+)"
_LINK = rf"""(?x:[\w.-]{{0,40}}+(?P<link>\\?["'`]?\]?(?:
    (?P<assign>
        (?:\[\d{{0,4}}\]|[ ]string|\??:[ ]?[&\w][\w\[\]|.' ]{{0,30}}?[ ](?==))?
        [ \t]{{0,40}}+(?::=|=>|\?=|=(?!=)|:(?!:))[ \t]{{0,40}}+
        (?:(?:[(\\]|[|>]-?)?{_NEXT_LINE}|secretstr\()?
      | [ ]\{{{_NEXT_LINE}default[ ]{{1,12}}=[ ]
      | [ ]value=|,?{_NEXT_LINE}"?value"?[ ]?[:=][ ]|,[ ]?"value":[ ]?|>(?=[^<\n]{{1,200}}+</)
    )
  | \)?[ ]?(?:,|\(|\|\||\?\?|or[ ]|[=!]==?)[ ]?(?:default=)?(?=["'])
  | [ \t]{{1,40}}+(?=["']|[^\s"']{{0,40}}?\d)
)))"""

# Secrets known by where they stand. A `value` is masked unless it is a placeholder, a `word` if
# it also mixes letters and digits, a `token` if it looks random.
_ARGUMENT = r"[\"']?(?P<value>(?![$-]|[\d:.]++[\s\"/'])[^\s\"'`]{6,256}+)"
_OPTIONS = r"(?: [^\n|;]{0,120}?)?"
_NEARBY = r"(?:(?:</key>\n)?[^\n]{0,60}?[\s\"'=:>(,])?(?<![\w.@+/-])"
_KEY = r"key(?:(?<=api.key)|(?<=apikey)|(?<=ingkey)|(?<=ing_key))"
_CREDENTIALS = (
    r"://[^\s:/?#\"'<>]{0,128}+:(?P<value>[^\s/\"'<>`]{1,256})@(?=[\w\[${%<])",
    r"://(?P<token>[\w-]{20,256}+)(?::(?:x-oauth-basic)?)?@",
    r":(?P<value>[^\s:\"'@]{4,128}+)@(?:tcp|unix)\(",
    r" -(?:u|-user) ?[\"']?[\w.@-]{1,64}+:(?P<value>(?!\d++\s)[^\s\"'/]{6,256}+)",
    r"bearer (?P<token>[\w.~+/-]{12,256}+=*+)",
    r"hooks\.slack\.com/\w{1,12}/\w{1,16}/\w{1,16}/(?P<token>[\w/]{20,64}+)",
    r"/api/webhooks/\d{1,24}/(?P<token>[\w-]{40,128}+)",
    rf"mysql[a-z]{{0,6}}{_OPTIONS} -p(?!rint|rune|erm){_ARGUMENT}",
    rf"sshpass -p ?{_ARGUMENT}",
    rf" -u [^\s-]\S{{0,64}}+{_OPTIONS} -p {_ARGUMENT}",
    rf"redis-cli{_OPTIONS} -a {_ARGUMENT}",
    rf"ldap[a-z]{{3,8}}{_OPTIONS} -w {_ARGUMENT}",
    rf"add_user \S{{1,64}}+ {_ARGUMENT}",
    rf" pass:{_ARGUMENT}",
    rf"echo (?:-n )?{_ARGUMENT}[\"']? ?\|[^\n]{{0,120}}?(?:chpasswd|password-stdin|sudo -s)",
    rf"securestring (?:-string )?(?=[\"']){_ARGUMENT}",
    rf"identified (?:with \w{{1,40}} )?by (?=[\"']){_ARGUMENT}",
    *(
        rf"{call}\((?:[^\n,()]{{1,80}}+, ?){{1,2}}[\"'](?P<word>[^\s\"']{{6,128}}+)[\"']\)"
        for call in ("auth(?: ?= ?)?", "login", "credentials?", "connect(?:ion)?")
    ),
    r"pass(?:word|wd|phrase|(?<=\wpass))(?: is:?)? {1,8}"
    r"(?P<word>(?![-<{\[])[^\s\"'`=(),;:./]{8,128}+)(?![^\s\"'])",
    r"passw[^\n\"']{0,60}?default ?= ?[\"'](?P<word>[^\s\"']{8,128}+)[\"']",
    # A long random token soon after a telling word, however the two are tied.
    *(
        rf"{word}[\w.-]{{0,40}}+(?<![_.-]id){_NEARBY}"
        r"(?P<token>(?=[a-z_+/-]{0,40}\d)[\w+/-]{20,256}+)(?![.(@])"
        for word in ("passw", "secret", "token(?!iz)", _KEY, "jwt", "cookie", "sessi?o?n?id")
    ),
)

_VALUE = r"""(?x)
    (?:[bru@]|br|rb)?(?P<quote>\\?["'`]|\"\"\"|''')(?!["'])
    (?:(?P<scheme>(?i:basic|bearer|token|bot|apikey|digest|negotiate))[ ])?
    (?P<quoted>(?:(?!(?P=quote))(?:\\[^\r\n]|[^\r\n])){1,256}+)
  | (?:(?P<bare_scheme>(?i:basic|bearer|token|bot|apikey|digest|negotiate))[ ])?
    (?P<bare>[^\s"'`\\]{1,256}+)
"""
_PASSWORD_NAME = (
    r"(?:pass_?(?:word|wd|phrase|code)|secret(?:_?key)?|(?:[_.-]|db)(?:pass|pwd?)|psk)\d?$"
)
_SECRET_NAME = (
    r"(?:(?:api|access|account|app|auth|client|encryption|license|master|private|secret|signing)"
    r"[_.-]?key(?:_\w+)?|(?:token|secret|password)(?:_(?:prod|dev|test|live|staging|value|\d+))?"
    r"|pwd|pass|auth|authorization|credentials?)\d?$"
)
# A random value under one of these names is an identifier, a digest or a public key.
_PUBLIC_NAME = (
    r"pub(?:lic|lishable)?[_.-]?key|(?:cache|idempotency|partition|primary|object|host|gpg)[_.-]?key"
    r"|[_.-](?:id|ids|sha\d*|fingerprint|url|uri|path|file|dir|name|address|regex|pattern|re|chars|type)$|keyid$"
)
_PLACEHOLDER = (
    r"(?i)^(?:\$[a-z_]+\d?$|\$[{(]|%[(\w]\w*[)%]|[<{\[].*[>}\]]$|\{\{|<[%a-z-]+$|[~.]{0,2}/[a-z_./-]+$)"
    r"|\$\{\w|\{[a-z_][\w.]+\}|\{\}|%s$|\.\.\.|\*\*\*|xxxx|^your|example|placeholder|redacted|://"
    r"|\$\([a-z./]{2}|#\{\w+[.(]"  # code that a string runs
    r"|\[\^|\[.*a-z.*\]|\(\?:"  # a lexer's TOKEN is a pattern
    r"|^(?:none|null|true|false|undefined|required|optional|string|change_?me|\(?0x[0-9a-f]{1,8}[ul]*)$"
)
# A name, then perhaps the start of a call or subscript.
_EXPRESSION = r"[-&*!@:(\[{]{0,3}(?P<name>[A-Za-z_$][\w$]*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)*+)"
# Code straight after an unquoted value, which a mask must not swallow.
_NEXT_STATEMENT = (
    r"[;&,][A-Za-z][A-Za-z_]+=|(?:;|&&|\|\|?)(?:[A-Z]?[a-z]+$|[.~]{0,2}/[a-z]|[a-z_.]{3,}[($])"
)
_PIECES = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
_UNSPEAKABLE = r"(?i)^[^aeiouy]+$|[^aeiouy]{5}|q[^ul]|[jvwxz]{2}|[^aeioubdn]j|j[^aeious]"

_LABEL = r"(?:BEGIN|END) ([A-Z0-9 ]{1,40}+) ?-{4}"
# Quotes, comment signs, diff prefixes and whitespace: what lies between two lines of a PEM body.
_GLUE = r"(?:[^\w/=@]|b(?=[\"'])|//(?= )){1,120}"

_CONTROLS = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069](?:"
    r"(?:(?<=\x1b)\[|(?<=\x9b))[0-?]*+[ -/]*+[@-~]"
    r"|(?:(?<=\x1b)[\]PX^_]|(?<=[\x90\x98\x9d-\x9f]))[^\x07\x1b\x90-\x9f\n]*+(?:\x07|\x1b\\|\x9c)"
    r"|(?<=\x1b)[ -/]*+[0-~])?"
)


@cache
def _re(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _search(
    pattern: re.Pattern[str], text: str, start: int = 0, end: int | None = None
) -> Iterator[re.Match[str]]:
    end = len(text) if end is None else end
    for base in range(start, end, _WINDOW):
        for found in pattern.finditer(text, base, min(base + _WINDOW + _OVERLAP, end)):
            if found.start() >= base + _WINDOW:
                break
            yield found


def _skip(pattern: str, text: str, start: int) -> int:
    found = _re(pattern).match(text, start)
    return found.end() if found else start


@cache
def _shape_table(extra: str) -> bytes:
    return bytes(97 if chr(c).isalnum() or chr(c) in extra else 32 for c in range(256))


def _runs(text: str, extra: str, length: int) -> Iterator[_Span]:
    """Long runs of letters, digits and `extra`; several times faster than a regex."""
    shape = text.encode().translate(_shape_table(extra)) + b" "
    needle, end = b"a" * length, 0
    while (start := shape.find(needle, end)) >= 0:
        end = shape.find(b" ", start)
        yield start, end


def _is_random(value: str) -> bool:
    """Whether this reads as generated, and not as words."""
    value = value[:128]
    if len(set(value)) < 6 or not value.strip("0123456789."):
        return False
    if _re(r"[0-9a-fA-F-]{16,}").fullmatch(value):
        return True
    pieces = _re(_PIECES).findall(value)
    unspeakable = _re(_UNSPEAKABLE).search
    words = sum(len(piece) for piece in pieces if len(piece) > 3 and not unspeakable(piece))
    short = sum(1 < len(part) < 5 and len(part) for part in _re("[_.-]").split(value))
    total = sum(map(len, pieces))
    return total >= 6 and words + short < 0.6 * total


def _is_mixed(value: str) -> bool:
    return _re(r"(?=.*[A-Za-z])(?=.*\d)").match(value) is not None


def _is_varied(token: str) -> bool:
    """Whether this is neither filler, like xxxx, nor a snake_case name."""
    return len(set(token[-16:])) > 5 and not _re(r"[a-z_-]+").fullmatch(token)


def _tokens(text: str) -> Iterator[_Span]:
    vendors, done = _re("|".join(_VENDORS)), 0
    for start, end in _runs(text, "_.:-", 20):
        if vendors.search(text, start, min(end, start + _WINDOW)) is None and end - start < _WINDOW:
            continue
        for found in _search(vendors, text, start, end):
            at, token = found.start(), found[0]
            if at < done:
                continue
            if token[0] == ":":
                at += 1
            elif text[at - 1 : at].isalnum() and text[at - 3 : at - 2] != "%":
                continue
            # CSS classes start with sk- too; the other prefixes need only not be filler.
            if _is_random(token[3:]) if token[:3] == "sk-" else _is_varied(token):
                done = _skip(_JWT_REST if token[:3] == "eyJ" else _TOKEN_REST, text, found.end())
                yield at, done


def _credentials(text: str, lower: str) -> Iterator[_Span]:
    for pattern in _CREDENTIALS:
        done = 0
        for found in _search(_re(pattern), lower):
            start, end = found.span(1)
            value = text[start:end]
            if start < done or _re(_PLACEHOLDER).search(value):
                continue
            if found.lastgroup == "token":
                if _is_random(value):
                    done = _skip(r"[\w.~+/=-]*+", text, end)
                    yield start, done
            elif found.lastgroup == "word":
                if _is_mixed(value):
                    yield start, end
            elif not _re(r"(?i)(?:my)?(?:pass(?:word|wd)?|pwd?|secret|token)|\W+").fullmatch(value):
                yield start, end


def _named_values(text: str, lower: str) -> Iterator[_Span]:
    for word in _WORDS:
        done = 0
        for found in _search(_re(word + _LINK), lower):
            if found.end() > done and (span := _named_value(text, found, word)):
                done = span[1]
                yield span


def _named_value(text: str, link: re.Match[str], word: str) -> _Span | None:
    found = _re(_VALUE).match(text, link.end())
    if found is None:
        return None
    quote = found["quote"]
    start, end = found.span("quoted" if quote else "bare")
    if end - start < 6:
        return None

    at, name_end = link.start(), link.start("link")
    tail = _re(r"(?i)(?:word|wd|(?<=pw)d|phrase|code|orization|ential|nature)?s?").match(
        text, at + len(word)
    )
    assert tail is not None
    if _re(r"(?<=[a-z])[a-z]|(?<=[A-Z])[A-Za-z]").match(text, tail.end()):
        return None  # keyword, tokenizer, author
    before = text[max(0, at - 60) : at]
    head = before.rstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-")
    name = text[at - len(before) + len(head) : name_end]
    folded = _re(r"(?<=[a-z])(?=[A-Z])").sub("_", name).lower()
    if _re(_PUBLIC_NAME).search(folded) or (word == "sig" and head[-1:] not in ("?", "&")):
        return None

    assigned = link["assign"] is not None
    if not assigned and (link["link"][0] == "," or folded in ("pass", "bypass")):
        return None  # the next argument, or prose
    if quote:
        literal = True
        if end - start < 256 and not text.startswith(quote, end) and " " in found["quoted"]:
            return None  # the quote closed a string: "password: " + name
        if _re(r"[,)\]}]\s|\s|[+.]\w++(?:[+.]|\(\w*\))[+.]?$").match(found["quoted"]):
            return None
    else:
        end = _bare_end(text, start, end, head[-1:], link["link"])
        # NAME=value is the shell's form, where a bare word is no variable.
        literal = (
            link["link"] == ">"
            or bool(found["bare_scheme"])
            or (
                link["link"] == "="
                and (name.isupper() or name[:2] == "--" or head[-1:] in ("?", "&"))
                and text[end : end + 1] not in (",", ")")
                and not _re(r"[A-Za-z][a-z_.]{2,}[(\[]").match(text, start, end)
            )
        )
        if not literal and _is_code(text, start, end):
            return None
    value = text[start:end]
    if len(value) < 6 or MARKER[:10] in value or _re(_PLACEHOLDER).search(value):
        return None

    password = _re(_PASSWORD_NAME).search(folded) is not None
    scheme = found["scheme"] or found["bare_scheme"]
    mixed = _is_mixed(value)
    if " " in value:
        secret = assigned and password and _is_phrase(folded, value)
    elif password and assigned and literal:
        secret = mixed or not _re(r"(?i)pass|secret|pwd|^\W+$|^[A-Z]+(?-i:_[A-Z_]+)$").search(value)
        secret &= value.isascii() or mixed
    elif password or (folded in ("pwd", "pass") and assigned and literal):
        secret = (mixed and (assigned or literal or name[0] == "-" or name.isupper())) or (
            len(value) >= 10 and _is_random(value)
        )
    elif scheme or _re(_SECRET_NAME).search(folded):
        secret = len(value) >= 8 and (
            (mixed and (bool(scheme) or (assigned and literal and len(value) >= 12)))
            or ((mixed or len(value) >= 16 or bool(scheme)) and _is_random(value))
        )
    else:
        secret = (
            assigned and _re(r"[\w+/=-]{20,}").fullmatch(value) is not None and _is_random(value)
        )
    if not secret:
        return None
    if end - start >= 256:
        end = _skip(r"(?:[^\s\"'`\\]++|\\/)*+", text, end)
    return start, end


def _bare_end(text: str, start: int, end: int, opener: str, link: str) -> int:
    """Where an unquoted value stops, which depends on what it stands in."""
    value = text[start:end]
    if link == ">":
        value = value.partition("<")[0]
    elif opener in ("?", "&"):
        value = _re(r"[&#)<>]").split(value, 1)[0]
    elif stop := _re(_NEXT_STATEMENT).search(value):
        value = value[: stop.start()]
    return start + len(value.rstrip(",;)}]") if len(value) < 256 else value)


def _is_code(text: str, start: int, end: int) -> bool:
    found = _re(_EXPRESSION).match(text, start, end)
    if found is None:
        return text[start] in "([{\"'" and not _is_random(text[start:end])
    name, rest = found["name"], text[found.end() : end]
    if rest and rest[0] not in "([<,):|":
        return False
    if _re(r"(?:\w+\.)*[A-Za-z][a-z]+(?:[A-Z][a-z]{2,})+").fullmatch(name):
        return True  # Short words in camelCase look random too.
    if _re(r"\([^\n]{0,200}?\)[;,]?(?:\s|$)").match(text, found.end()):
        return True  # A call, whatever its name.
    # Ed25519PrivateKey and password2 are names, however random they look.
    if _re(r"(?<![a-z])(?:key|token|secret|pass|pwd)|Key|Token|Secret|Pass|_KEY").search(name):
        return len(name) < 32 or "." in name or not _is_random(name)
    if rest:
        # A generated password may hold brackets too, but seldom starts with a word.
        word = _re(r"[a-z_.]{3,}|[A-Z_]{3,}").fullmatch(name) or len(name) > 5
        return bool(word and not _is_random(name)) or not _is_random(text[start:end])
    if len(name) >= 10 and _is_random(name):
        return False
    # hunter2 alone on a line is a value; sha256_digest and value_b64 are variables.
    if _re(r"(?i)(?:b|base|int|float|utf|sha|aes)(?:16|32|64|128|256|512)$").search(name):
        return True
    is_alone = _re(r"[;&]\w|[\"'`]|\s|$").match(text, end)
    return not _re(r"(?i)[a-z]+\d[a-z\d]*" if is_alone else r"(?i)[a-z]{3,}\d{2,}").fullmatch(name)


def _is_phrase(name: str, value: str) -> bool:
    """Tell a password with spaces from a prompt or a description."""
    if _re(r"(?i)pass|secret").search(value):
        return False
    return "phrase" in name and _re(r"[a-z]+(?: [a-z]+){2,}").fullmatch(value) is not None


def _key_blocks(text: str) -> Iterator[_Span]:
    block: list[_Span] = []
    for start, end in _runs(text, "+/=", 32):
        if block and (start - block[-1][1] > 160 or "----" in text[block[-1][1] : start]):
            yield from _key_block(text, block)
            block = []
        sample = text[start : min(end, start + 128)]
        if sample.lower() != sample != sample.upper() and ("AAAA" in sample or _is_random(sample)):
            # A leading + may be a diff's prefix.
            block.append((start + (sample[0] == "+" and text[start - 1 : start] in "\n"), end))
    if block:
        yield from _key_block(text, block)


def _key_block(text: str, lines: list[_Span]) -> Iterator[_Span]:
    """Mask these neighbouring base64 lines if they are, or may be, part of a private key."""
    start, end = lines[0][0], lines[-1][1]
    above = list(_re(_LABEL).finditer(text, max(0, start - 300), start))
    below = _re(_LABEL).search(text, end, end + 300)
    labels = [found[1] for found in above[-1:] if found[0][0] == "B"]
    labels += [below[1]] if below and below[0][0] == "E" else []
    if labels:
        if not any("PRIVATE KEY" in label for label in labels):
            return
    elif not any(
        a_end - a_start in (63, 64, 69, 70)
        and (b_end - b_start in (63, 64, 69, 70) or text[b_end - 1] == "=")
        and _re(_GLUE).fullmatch(text, a_end, b_start)
        for (a_start, a_end), (b_start, b_end) in pairwise(lines)
    ):
        return

    last = lines[0]
    for line in [*lines[1:], *_short_lines(text, end)]:
        # Escaped newlines are not lines, so a key in a JSON string takes one marker.
        if not text[last[1] : line[0]].strip("\\"):
            last = last[0], line[1]
        else:
            yield last
            last = line
    yield last


def _short_lines(text: str, end: int) -> list[_Span]:
    """The last line of a body: twice in a diff that changes it, and PGP adds a checksum."""
    spans: list[_Span] = []
    sure = 0
    while len(spans) < 4 and (
        found := _re(rf"(?>{_GLUE}?(?=[\w/=]))([A-Za-z0-9+/=]{{1,32}}+)").match(text, end)
    ):
        if "----" in found[0]:
            return spans
        if not _re(r"[\n\\]| $").search(text, end, found.start(1)):
            break
        spans.append(found.span(1))
        end = found.end()
        if _re(r"(?:[\w+/]{2,}=|.*\d)").match(found[1]) and _re(r"[\\\"'\n]|$").match(text, end):
            sure = len(spans)
    return spans[:sure]


def _mask(text: str) -> str:
    # Every view keeps the offsets. `lower` hides the word "secret" in earlier markers, and
    # `flat` blanks escaped newlines.
    view = text if text.isascii() else text.encode("ascii", "replace").decode()
    lower = view.lower().replace(MARKER, MARKER.upper())
    flat = view
    if "\\" in view:
        flat = view.replace("\\/", "//").replace("\\n", "\\\\").replace("\\r", "\\\\")
    spans = [
        *_tokens(flat),
        *_key_blocks(flat),
        *_credentials(text, lower),
        *_named_values(text, lower),
    ]
    parts, done = [], -1
    for start, end in sorted(spans):
        if start > done:
            parts += [text[max(done, 0) : start], MARKER]
        done = max(done, end)
    return "".join([*parts, text[done:]]) if parts else text


def redact(text: str) -> str:
    """Replace each secret with MARKER. Lines and their diff prefixes stay where they are."""
    plain = text.replace("\r\n", "\n") if "\r" in text else text
    masked = _mask(plain)
    if masked == plain:
        return text
    # A marker can give its neighbour the boundary that it lacked.
    for _ in range(4):
        masked, before = _mask(masked), masked
        if masked == before:
            break
    if len(plain) == len(text):
        return masked
    *lines, last = masked.split("\n")
    pairs = zip(lines, text.split("\n"), strict=False)
    return "".join(new + ("\r\n" if old.endswith("\r") else "\n") for new, old in pairs) + last


def redact_diff(text: str) -> str:
    """As `redact`, and for each side alone: a removed line may part a value from its name."""
    lines = redact(text).split("\n")
    for other in "-+" if "\n-" in text and "\n+" in text else "":
        side = [number for number, line in enumerate(lines) if not line.startswith(other)]
        masked = redact("\n".join(lines[number] for number in side)).split("\n")
        for number, line in zip(side, masked, strict=True):
            lines[number] = line
    return "\n".join(lines)


def printable(text: str) -> str:
    """Drop escape sequences and control characters, so a terminal or JSON can take the text."""
    # With a function as the replacement, other threads get to run between matches.
    text = _re(_CONTROLS).sub(lambda _: "", text)
    return text if text.isascii() else _re(r"[\ud800-\udfff]").sub(lambda _: "\ufffd", text)


def sanitize(text: str, limit: int | None = None) -> str:
    """Strip, mask, then cut to at most `limit` characters, the closing "…" included."""
    if limit is None:
        return redact(printable(text))
    if limit <= 0:
        return ""
    reach = 4 * limit + 2 * _WINDOW
    clean = redact(printable(text[:reach]))
    if len(text) > reach:
        # Reading stopped somewhere, perhaps in a secret that is now too short to recognise.
        marker = clean.rfind(MARKER)
        safe = max(clean.rfind("\n"), len(clean) - _OVERLAP, marker + len(MARKER) * (marker >= 0))
        clean = clean[: max(safe, 0)]
    elif len(clean) <= limit:
        return clean
    return clean[: limit - 1] + "…"
