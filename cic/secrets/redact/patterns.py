"""The table of bounded patterns that find candidates."""

MARKER = "[redacted: secret value]"

# The start of a token that needs no label. TOKEN_REST takes the remainder.
VENDORS = (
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
# Any other issuer's token: a short prefix, then a long body that must prove random.
PREFIXED = (
    r"(?P<prefix>[A-Za-z]{2}[A-Za-z\d]{0,8}+(?:[_-][A-Za-z][a-z\d]{0,7}+){0,2}[_-])"
    r"(?P<body>[\w-]{28,})"
)
# What follows one of these is a digest or an identifier.
PUBLIC_PREFIX = (
    r"(?i)(?:^|[_-])(?:sha\d*|md5|blake\w*|hash|digest|commit|rev|build|g?u?u?id|pub|pk|task|job|run"
    r"|req|resp|msg|call|toolu|chatcmpl|trace|user|org|file|cache|te?mp|data|table)[_-]"
)
TOKEN_REST = r"[\w-]*+(?:\.[\w-]{16,}+){0,4}+"
JWT_REST = r"[\w-]*+(?:\.{1,2}[\w-]{2,}+){0,4}+"

# A name that holds one of these words, then what ties a value to it.
WORDS = ("key", "token", "secret", "pass", "pw", "psk", "auth", "cred", "sig")
_NEXT_LINE = r"(?:\n[-+]?[ \t]{1,80}+)"
LINK = rf"""(?x:[\w.-]{{0,40}}+(?P<link>\\?["'`]?\]?(?:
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
CREDENTIALS = (
    r"://[^\s:/?#\"'<>]{0,128}+:(?!\d{1,5}\?\w{1,40}=)"  # a port and a query
    r"(?P<value>[^\s/\"'<>`]{1,256})@(?=[\w\[${%<])",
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

VALUE = r"""(?x)
    (?:[bru@]|br|rb)?(?P<quote>\\?["'`]|\"\"\"|''')(?!["'])
    (?:(?P<scheme>(?i:basic|bearer|token|bot|apikey|digest|negotiate))[ ])?
    (?P<quoted>(?:(?!(?P=quote))(?:\\[^\r\n]|[^\r\n])){1,256}+)
  | (?:(?P<bare_scheme>(?i:basic|bearer|token|bot|apikey|digest|negotiate))[ ])?
    (?P<bare>[^\s"'`\\]{1,256}+)
"""
PASSWORD_NAME = (
    r"(?:pass_?(?:word|wd|phrase|code)|secret(?:_?key)?|(?:[_.-]|db)(?:pass|pwd?)|psk)\d?$"
)
SECRET_NAME = (
    r"(?:(?:api|access|account|app|auth|client|encryption|license|master|private|secret|signing)"
    r"[_.-]?key(?:_\w+)?|(?:token|secret|password)(?:_(?:prod|dev|test|live|staging|value|\d+))?"
    r"|pwd|pass|auth|authorization|credentials?)\d?$"
)
# A random value under one of these names is an identifier, a digest or a public key.
PUBLIC_NAME = (
    r"pub(?:lic|lishable)?[_.-]?key|(?:cache|idempotency|partition|primary|object|host|gpg)[_.-]?key"
    r"|[_.-](?:id|ids|sha\d*|fingerprint|url|uri|path|file|dir|name|address|regex|pattern|re|chars|type)$|keyid$"
)
PLACEHOLDER = (
    r"(?i)^(?:\$[a-z_]+\d?$|\$[{(]|%[(\w]\w*[)%]|[<{\[].*[>}\]]$|\{\{|<[%a-z-]+$|[~.]{0,2}/[a-z_./-]+$)"
    r"|\$\{\w|\{[a-z_][\w.]+\}|\{\}|%s$|\.\.\.|\*\*\*|xxxx|^your|example|placeholder|redacted|://"
    r"|\$\([a-z./]{2}|#\{\w+[.(]"  # code that a string runs
    r"|\[\^|\[.*a-z.*\]|\(\?:"  # a lexer's TOKEN is a pattern
    r"|^(?:none|null|true|false|undefined|required|optional|string|change_?me|\(?0x[0-9a-f]{1,8}[ul]*)$"
)
# A name, then perhaps the start of a call or subscript.
EXPRESSION = r"[-&*!@:(\[{]{0,3}(?P<name>[A-Za-z_$][\w$]*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)*+)"
# Code straight after an unquoted value, which a mask must not swallow.
NEXT_STATEMENT = (
    r"[;&,][A-Za-z][A-Za-z_]+=|(?:;|&&|\|\|?)(?:[A-Z]?[a-z]+$|[.~]{0,2}/[a-z]|[a-z_.]{3,}[($])"
)
PIECES = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
UNSPEAKABLE = r"(?i)^[^aeiouy]+$|[^aeiouy]{5}|q[^ul]|[jvwxz]{2}|[^aeioubdn]j|j[^aeious]"

LABEL = r"(?:BEGIN|END) ([A-Z0-9 ]{1,40}+) ?-{4}"
# Quotes, comment signs, diff prefixes and whitespace: what lies between two lines of a PEM body.
GLUE = r"(?:[^\w/=@]|b(?=[\"'])|//(?= )){1,120}"
