import json
import random
import sysconfig
import time
from pathlib import Path

import pytest

from cic.secrets.redact import MARKER, printable, redact, redact_diff, sanitize
from tests.bench import redaction as bench

TOKEN = "ghp_" + bench.draw(random.Random(1), bench.ALNUM, 36)
OPAQUE = bench.draw(random.Random(2), bench.ALNUM, 32)
KEY = bench.pem(random.Random(3), size=250)


def test_catches_98_percent_of_each_kind_of_generated_secret():
    leaks = {}
    for case in bench.cases(seed=7, count=3000):
        leaks.setdefault(case.kind, []).append(case.leaks())
    assert len(leaks) == 6
    assert {kind for kind, flags in leaks.items() if sum(flags) > 0.02 * len(flags)} == set()


def test_catches_98_percent_in_commands_configs_and_calls():
    leaks = [case.leaks() for case in bench.carried(random.Random(7), bench.TUNED, "", 15)]
    assert sum(leaks) < 0.02 * len(leaks)


def test_a_changed_value_is_masked_on_both_sides():
    hunk = "@@ -1,2 +1,2 @@\n API_TOKEN = (\n-    '{}'\r\n+    '{}'\r\n"
    assert redact_diff(hunk.format(OPAQUE, OPAQUE[::-1])) == hunk.format(MARKER, MARKER)


def test_leaves_real_source_alone():
    lines = changed = 0
    for _, text in bench.sources(Path(sysconfig.get_path("purelib"), "mcp")):
        lines += text.count("\n")
        changed += len(bench.changed_lines(text, redact(text)))
    assert lines > 10_000
    assert changed < lines / 10_000


@pytest.mark.parametrize("carrier", bench.NAMED + bench.IN_URL + bench.IN_HEADER)
def test_masks_the_value_and_nothing_else(carrier):
    assert redact(bench.fill(carrier, "api_key", OPAQUE)) == bench.fill(carrier, "api_key", MARKER)


@pytest.mark.parametrize(
    ("carrier", "value"),
    [
        ('password = "~v"', "swordfish"),
        ('password = "~v"', 'a\\"b9c8d7'),
        ('passphrase = "~v"', "correct horse battery staple"),
        ("DB_PASSWORD=~v", "swordfish"),
        ("DB_PASSWORD=~v;rm -r build", "hunter22"),
        ("DB_PASSWORD=~v;./evil.sh", "hunter22"),
        ('{"user":"admin","pwd":"~v"}', "hunter22"),
        ("token=~v;evil();", OPAQUE),
        ("{user: app, password: ~v}", "hunter22"),
        ("mysql -u root -p~v app", "swordfish"),
        ("Cookie: theme=dark; sid=~v", OPAQUE),
        ("password: ~v", "hunter2"),
        ("Authorization: Bearer ~v", "sometoken123"),
        ('variable "password" {\n  default = "~v"\n}', "hunter2"),
        ("mysql://root:~v@db/app", "p@ss9word"),
        ("curl -u admin:~v localhost", "hunter22"),
        ("é😀 ~v é", TOKEN),
        ('token = "~v"', TOKEN),
        ('token = "~v"', OPAQUE * 400),
        ("see ~v.", bench.jwt(random.Random(4))),
    ],
    ids=lambda text: text[:24],
)
def test_masks_awkward_values_whole(carrier, value):
    assert redact(carrier.replace("~v", value)) == carrier.replace("~v", MARKER)


@pytest.mark.parametrize(
    "code",
    [
        "api_key = settings.OPENAI_API_KEY",
        "token = get_token(request)",
        "token = some_long_function_name(x)",
        "PASSWORD=read_it()",
        'PASSWORD="a1$(./evil.sh)"',
        "token = getArgOperand(0);",
        "secret = ctx.newJwtFor(user)",
        "#define CKO_SECRET_KEY 0x00000004UL",
        "token = b64u(hmac(k,m))",
        "password = rot13(x)",
        "connect(password=sha256, user=name)",
        "mysql -h db -P3306 -p app",
        "mysql -uroot -p$MYSQL_PWD app",
        "docker login -u ci -p $TOKEN",
        "pass force_zip64 to allow it",
        "uses: actions/create-github-app-token@5d869da34e18e7287c1daad50e0b8ea0f506ce69",
        'password = os.environ["DB_PASSWORD"]',
        "connect(password=password2, token=b64token)",
        "private_key: ed25519.Ed25519PrivateKey",
        "password: Optional[str] = None",
        "Buffer.from(password, 'base64')",
        "bypass('proxy.internal:1234')",
        "SERVER_AUTH = '1.3.6.1.5.5.7.3.1'",
        'PASSWORD_FIELD = "password"',
        'password = "Enter your password"',
        'print("password: " + entered + "!")',
        "DB_PASSWORD=${DB_PASSWORD}",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        'api_key = "<your key here>"',
        'headers = {"Authorization": f"Bearer {token}"}',
        'url = f"postgres://{user}:{password}@{host}/db"',
        "https://example.com:8080/find?email=a@example.com",
        'key = "user_preferences_v2"',
        f'public_key = "{OPAQUE}"',
        '<div class="sk-folding-cube-container-large">',
        f"task-{OPAQUE}",
        "ghp_" + "x" * 36,
        f'"integrity": "sha512-{OPAQUE}{OPAQUE}=="',
        f"assets/index-{OPAQUE}.js",
        "v1-5d869da34e18e7287c1daad50e0b8ea0f506ce69",
        "test_parsesUtf8AndUtf16HeadersWithSha256Digests",
        "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
        f'if line == "{KEY[0]}":\n    return parse_traditional_openssl_key(line)\nrun()',
        f'HEAD = "{KEY[0]}"\nrun(it)\nTAIL = "{KEY[-1]}"',
    ],
)
def test_leaves_code_alone(code):
    assert redact(code) == code


@pytest.mark.parametrize(
    "carrier",
    ["mysql -p~v", "sshpass -p ~v", "curl -u admin:~v", "DB_PASSWORD=~v", "x --password=~v"],
)
@pytest.mark.parametrize(
    "rest",
    [";./wipe.sh", ";wipe", "&&make", "&./w1p3", "|python3", "||reboot", ">/dev/sda", ";a;rm -r x"],
)
def test_a_mask_stops_short_of_the_next_command(carrier, rest):
    line = carrier + rest
    assert redact(line.replace("~v", "abc123def")) == line.replace("~v", MARKER)


def test_what_is_random_after_an_operator_is_masked_on_its_own():
    assert redact("mysql -pabc123def;x9Kq2LmZ7") == f"mysql -p{MARKER};{MARKER}"
    assert redact("mysql -pabc123&x9Kq2LmZ7") == f"mysql -p{MARKER}"
    assert redact("mysql -p'abc123;def' app") == f"mysql -p'{MARKER}' app"


def test_catches_98_percent_of_tokens_from_unknown_issuers():
    leaks = [case.leaks() for case in bench.prefixed(random.Random(7), 2000)]
    assert sum(leaks) < 0.02 * len(leaks)


def test_leaves_certificates_and_digests_alone():
    rng = random.Random(5)
    digests = [bench.draw(rng, bench.HEX, 64) for _ in range(5)]
    for lines in (bench.pem(rng, "CERTIFICATE"), bench.pem(rng, "PUBLIC KEY")[3:], digests):
        assert redact("\n".join(lines)) == "\n".join(lines)


@pytest.mark.parametrize("prefix", ["", "+", "-", " ", "+    "])
@pytest.mark.parametrize("part", [slice(None), slice(3), slice(2, 5), slice(-3, None)], ids=str)
def test_masks_any_part_of_a_key_and_keeps_the_hunk(prefix, part):
    def hunk(lines):
        body = "".join(f"{prefix}{line}\n" for line in lines[part])
        return f"@@ -1,5 +1,5 @@\n{body}@@ -20 +20 @@\n+run(1)\n"

    assert redact(hunk(KEY)) == hunk([KEY[0], *[MARKER] * (len(KEY) - 2), KEY[-1]])


def test_masks_the_key_line_that_git_quotes_after_a_hunk_range():
    hunk = "@@ -3,2 +3,2 @@ {}\n {}\n-{}\n+{}\n"
    assert redact(hunk.format(*KEY[1:5])) == hunk.format(*[MARKER] * 4)


@pytest.mark.parametrize("size", range(96, 144, 5))
def test_masks_a_last_line_of_any_length(size):
    key = bench.pem(random.Random(size), size=size)
    assert redact("\n".join(key)).split("\n")[1:-1] == [MARKER] * (len(key) - 2)


@pytest.mark.parametrize("width", [16, 30])
@pytest.mark.parametrize("ending", ["", "\n+-----END PRIVATE KEY-----"])
def test_masks_a_key_in_narrow_lines(width, ending):
    body = "MC4CAQAwBQYDK2VwBCIEIBAxdqSGysUG0LElAfbJs//JZWkOm2mMu2ec33A8A3f="
    lines = [body[at : at + width] for at in range(0, len(body), width)]

    def key(parts):
        return "\n+".join(["+-----BEGIN PRIVATE KEY-----", *parts]) + ending

    assert redact(key(lines[:2])) == key([MARKER] * 2)
    assert not any(line in redact(key(lines)) for line in lines if len(line) > 4)


def test_a_diff_keeps_its_control_characters_unless_they_hide_a_secret():
    rest = "a1B2c3" * 5
    kept = "+if admin \u202e{\r\n"
    diff = f"+use \x1b[32mghp_a1B2c3{rest}\x1b[0m\n{kept}-ghp_a1B2c3\x08{rest}\n"

    assert redact_diff(diff) == f"+use {MARKER}\n{kept}-{MARKER}\n"


def test_an_address_in_a_query_is_no_password():
    url = "http://localhost:8080?email=someone@example.org"

    assert redact(url) == url


def test_masks_a_key_in_a_json_string():
    out = json.loads(redact(json.dumps({"private_key": "\n".join(KEY), "id": 1})))
    assert out == {"private_key": f"{KEY[0]}\n{MARKER}\n{KEY[-1]}", "id": 1}


def test_finds_secrets_that_straddle_a_search_window():
    for pad in range(8150, 8200):
        head = " " * pad
        assert redact(f'{head}password = "{OPAQUE}"') == f'{head}password = "{MARKER}"'
        assert redact("." * pad + TOKEN) == "." * pad + MARKER


def jumbles(seed, count):
    rng = random.Random(seed)
    parts = [case.text.strip() for case in bench.cases(seed, 200)]
    parts += [*bench.HOSTILE, MARKER, "\n", "é", "'"] * 5
    for _ in range(count):
        chosen = rng.choices(parts, k=rng.randint(1, 6))
        yield "".join(part[: rng.choice((None, None, rng.randint(1, 80)))] for part in chosen)


def test_keeps_lines_ignores_line_endings_and_is_idempotent():
    for text in jumbles(8, 1000):
        out = redact(text)
        assert out.count("\n") == text.count("\n")
        assert redact(out) == out
        assert redact(text.replace("\n", "\r\n")) == out.replace("\n", "\r\n")


def test_keeps_mixed_line_endings():
    assert redact(f"a\r\n{TOKEN}\n{TOKEN}\r\nb\r") == f"a\r\n{MARKER}\n{MARKER}\r\nb\r"


@pytest.mark.parametrize("unit", bench.HOSTILE, ids=repr)
def test_hostile_input_does_not_hang(unit):
    start = time.process_time()
    sanitize(unit * (30_000 // len(unit)))
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\tb\né😀", "a\tb\né😀"),
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x9b2Ja\x1b(B\x1bc", "a"),
        ("\x1b]0;title\x07a\x1b]8;;url\x1b\\b", "ab"),
        ("\x1b]never closed\nnext\x07", "never closed\nnext"),
        ("a\r\n\x00\x08\x7f\x85\u202e\u2066b\x1b", "a\nb"),
        ("a\udcffb\ud800", "a\ufffdb\ufffd"),
    ],
    ids=ascii,
)
def test_printable(text, expected):
    assert printable(text) == expected


def test_sanitize_strips_before_it_masks():
    assert sanitize(f"{TOKEN[:9]}\x00\x1b[0m{TOKEN[9:]}") == MARKER


def test_sanitize_masks_before_it_cuts():
    for limit in range(1, 28):
        assert sanitize(f"a {TOKEN} b", limit) == f"a {MARKER}"[: limit - 1] + "…"


def test_sanitize_cuts_only_what_is_too_long():
    assert [sanitize("abc", limit) for limit in (0, 1, 2, 3, None)] == ["", "…", "a…", "abc", "abc"]
    assert sanitize("word " * 2_000_000, 11) == "word word …"


def test_sanitize_shows_no_piece_of_a_secret_where_it_stops_reading():
    for pad in range(16_740, 16_800):
        assert TOKEN[:6] not in sanitize("\x00" * pad + TOKEN + " more" * 50, 100)
