"""Measure redaction both ways: secrets caught, and real source left alone.

uv run python -m tests.bench.redaction [--seed N] [--show] [FOLDER ...]
"""

import argparse
import base64
import json
import random
import string
import sys
import sysconfig
import textwrap
import time
import uuid
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from cic.secrets.files import is_secret_file
from cic.secrets.redact import redact
from tests.bench.carriers import HELD_OUT, TUNED

ALNUM = string.ascii_letters + string.digits
URLSAFE = ALNUM + "-_"
HEX = "0123456789abcdef"
WORDS = ("summer", "dragon", "hunter", "monkey", "coffee", "orange", "falcon", "winter", "tiger")


def draw(rng, alphabet, length):
    return "".join(rng.choices(alphabet, k=length))


def b64(data):
    return base64.b64encode(data).decode()


def jwt(rng):
    claims = {"sub": draw(rng, ALNUM, rng.randint(4, 200))}
    parts = [b'{"alg":"HS256"}', json.dumps(claims).encode(), rng.randbytes(32)]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


VENDORS = (
    ("sk-", ALNUM, 48),
    ("sk-proj-", URLSAFE, 156),
    ("sk-ant-api03-", URLSAFE, 95),
    ("sk_live_", ALNUM, 24),
    ("ghp_", ALNUM, 36),
    ("github_pat_", ALNUM + "_", 82),
    ("glpat-", URLSAFE, 20),
    ("AKIA", string.ascii_uppercase + "234567", 16),
    ("AIza", URLSAFE, 35),
    ("ya29.", URLSAFE, 120),
    ("xoxb-", ALNUM, 50),
    ("npm_", ALNUM, 36),
    ("hf_", string.ascii_letters, 34),
    ("dop_v1_", HEX, 64),
    ("shpat_", HEX, 32),
    ("whsec_", ALNUM, 32),
    ("hvs.", URLSAFE, 90),
)


def vendor_token(rng):
    if rng.random() < 0.1:
        return jwt(rng)
    prefix, alphabet, length = rng.choice(VENDORS)
    return prefix + draw(rng, alphabet, length)


def opaque_token(rng):
    return rng.choice(
        (
            draw(rng, ALNUM, rng.randint(16, 64)),
            draw(rng, URLSAFE, 43),
            draw(rng, HEX, rng.choice((32, 40, 64))),
            draw(rng, string.ascii_lowercase + string.digits, 25),
            b64(rng.randbytes(rng.choice((16, 30, 32, 64)))),
            str(uuid.UUID(int=rng.getrandbits(128))),
        )
    )


def password(rng, symbols="!@#$%^&*-_+"):
    return rng.choice(
        (
            draw(rng, ALNUM, rng.randint(10, 24)),
            draw(rng, ALNUM + symbols, rng.randint(12, 24)),
            rng.choice(WORDS) + str(rng.randint(10, 2030)),
            rng.choice(WORDS).title() + str(rng.randint(10, 2030)) + "!",
        )
    )


def pem(rng, label="RSA PRIVATE KEY", size=None):
    body = b64(rng.randbytes(size or rng.randint(300, 1300)))
    lines = textwrap.wrap(body, 70 if "OPENSSH" in label else 64)
    return [f"-----BEGIN {label}-----", *lines, f"-----END {label}-----"]


TOKEN_NAMES = ("api_key", "access_token", "client_secret", "secret_key", "auth_token", "token")
TOKEN_NAMES += ("aws_secret_access_key", "signing_key", "webhook_secret", "api_key_prod")
PASSWORD_NAMES = ("password", "db_password", "passwd", "smtp_pass", "admin_password")

# In a carrier, ~n ~N ~c and ~k are the name in snake, upper, camel and kebab case; ~v the secret.
NAMED = (
    '~n = "~v"',
    "~N = '~v'",
    '~n: str = "~v"',
    'client = Client(~n="~v", retries=3)',
    'config["~n"] = "~v"',
    'os.environ.setdefault("~N", "~v")',
    'const ~c = "~v";',
    "const ~c = process.env.~N || '~v';",
    "{ ~c: '~v', debug: true }",
    '~c := "~v"',
    'private static final String ~N = "~v";',
    "'~n' => '~v',",
    '{"~n": "~v", "port": 5432}',
    '{"~c":"~v"}',
    '"{\\"~n\\": \\"~v\\"}"',
    "  ~n: ~v",
    '  ~k: "~v"  # rotate',
    "- name: ~N\n  value: ~v",
    "~n = ~v",
    "app.~n=~v",
    "~N=~v",
    'export ~N="~v"',
    "docker run -e ~N=~v app",
    "ENV ~N=~v",
    "deploy --~k=~v --force",
    "<~c>~v</~c>",
    '<add key="~c" value="~v" />',
)
IN_URL = (
    "postgres://app:~v@db.internal:5432/app",
    'url = "redis://:~v@cache:6379/0"',
    "git clone https://ci:~v@git.internal/a/b.git",
    "https://api.internal/v1?~n=~v&page=2",
    "Server=db;User Id=sa;Password=~v;Encrypt=true",
)
IN_HEADER = (
    "Authorization: Bearer ~v",
    "curl -H 'Authorization: Basic ~v' localhost",
    'headers = {"Authorization": "Token ~v"}',
    'curl -H "X-Api-Key: ~v" localhost',
)
UNLABELLED = ("~v", "401: the key ~v was refused.", 'connect("~v")', '"a\\n~v\\n"', "- ~v")
MORE_NAMED = (
    'let ~n: &str = "~v";',
    'var ~c string = "~v"',
    'val ~c: String = "~v"',
    '#define ~N "~v"',
    'static const char ~n[] = "~v";',
    "define('~N', '~v');",
    "$~c = '~v';",
    '$env:~N = "~v"',
    "set ~N=~v",
    "set -gx ~N ~v",
    "~N ?= ~v",
    "ARG ~N=~v",
    'Environment="~N=~v"',
    "      - ~N=~v",
    "~n: >-\n  ~v",
    "{~n: ~v, user: app}",
    ':~n => "~v"',
    'self._~n = b"~v"',
    '~n = (\n    "~v"\n)',
    'props.put("~n", "~v");',
    'Config{~c: "~v"}',
    '<Client ~c="~v" />',
    '~n = os.getenv("~N", "~v")',
    'variable "~n" {\n  default = "~v"\n}',
    "kubectl create secret generic app --from-literal=~n='~v'",
    "helm install app --set auth.~c=~v",
    "java -Dapp.~n=~v -jar app.jar",
    "curl -d 'user=a&~n=~v' localhost",
    "INFO login ok user=a ~n=~v took=3ms",
    "UPDATE users SET ~n = '~v' WHERE id = 1;",
)


class Case(NamedTuple):
    kind: str
    text: str
    secrets: list[str]

    def leaks(self):
        """Any eight characters of a secret that survive count as a miss."""
        out = redact(self.text)
        return any(s[i : i + 8] in out for s in self.secrets for i in range(max(1, len(s) - 7)))


def fill(carrier, name, value):
    first, *rest = name.split("_")
    camel = first + "".join(map(str.title, rest))
    forms = {"~n": name, "~N": name.upper(), "~c": camel, "~k": name.replace("_", "-"), "~v": value}
    for mark, form in forms.items():
        carrier = carrier.replace(mark, form)
    return carrier


def named_case(rng, carriers, kind=""):
    if rng.random() < 0.4:
        kind, name, value = kind or "named password", rng.choice(PASSWORD_NAMES), password(rng)
    else:
        kind, name, value = kind or "named token", rng.choice(TOKEN_NAMES), opaque_token(rng)
    return Case(kind, fill(rng.choice(carriers), name, value), [value])


def carried(rng, carriers, kind, each):
    makers = {"~t": opaque_token, "~p": password, "~a": lambda rng: password(rng, "").rstrip("!")}
    for carrier in carriers * each:
        [mark] = [mark for mark in makers if mark in carrier]
        value, prefix = makers[mark](rng), rng.choice(("", "+", "-", " "))
        lines = carrier.replace(mark, value).split("\n")
        yield Case(kind, "".join(f"{prefix}{line}\n" for line in lines), [value])


def prefixed(rng, count):
    """Tokens of made-up issuers, with no name beside them."""
    for _ in range(count):
        name = draw(rng, string.ascii_lowercase, rng.randint(2, 6))
        prefix = name + rng.choice(("_", "-", "_live_", "-v1-", "_pat_"))
        alphabets = [ALNUM, ALNUM, URLSAFE, string.ascii_lowercase + string.digits]
        alphabet = rng.choice(alphabets + [HEX] * prefix.endswith("_"))
        body = draw(rng, alphabet, rng.choice((32, 36, 40, 48, 64, 96)))
        line = rng.choice(("", "+", "-", " ")) + fill(rng.choice(UNLABELLED), "", prefix + body)
        yield Case("unknown issuer", line, [body])


def key_case(rng):
    lines = pem(rng, rng.choice(("RSA ", "EC ", "", "OPENSSH ", "ENCRYPTED ")) + "PRIVATE KEY")
    text = rng.choice(
        (
            "\n".join(lines),
            json.dumps({"data": "\n".join(lines)}),
            "tls: |\n" + "\n".join("  " + line for line in lines),
            " +\n".join(f'    "{line}\\n"' for line in lines),
            "\n".join(lines[:4]),
            "\n".join(lines[2:6]),
            "\n".join(lines[-3:]),
        )
    )
    return Case("private key", text, lines[1:-1])


def cases(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        roll = rng.random()
        if roll < 0.5:
            case = named_case(rng, NAMED)
        elif roll < 0.7:
            value = vendor_token(rng)
            text = fill(rng.choice(UNLABELLED * 5 + NAMED), "setting", value)
            case = Case("vendor token", text, [value])
        elif roll < 0.8:
            value = password(rng, "!*-_")
            case = Case("URL", fill(rng.choice(IN_URL), "password", value), [value])
        elif roll < 0.9:
            value = opaque_token(rng)
            case = Case("header", fill(rng.choice(IN_HEADER), "", value), [value])
        else:
            case = key_case(rng)
        prefix = rng.choice(("", "+", "-", " "))
        yield case._replace(text="".join(f"{prefix}{line}\n" for line in case.text.split("\n")))


HOSTILE = (
    *("a", "aB3", " ", "\n", "\\", '"', "a.", "eyJ", "eyJ-", "sk-", "ask-", "key", "key=", "key "),
    *('token="', "password=a", "password: ", "://", "://a:", "://a:b@", "bearer ", "pass_", ":AA"),
    *("-----BEGIN PRIVATE KEY-----\n", "aB3x" * 16 + "\n", "\x1b]", "\x1b[1", "key>", "key:a "),
    *("mysql ", "login ", "secret ", "token a", "passw", ":aaaa", "auth(", "cookie=" + "a" * 50),
)
SUFFIXES = {".py", ".pyi", ".js", ".mjs", ".cjs", ".ts", ".json", ".yaml", ".yml", ".toml"}
SUFFIXES |= {".cfg", ".ini", ".sh", ".md", ".rst", ".c", ".h", ".go", ".rs", ".pm", ".pl"}


def sources(root):
    for path in sorted(root.rglob("*")):
        nested = "site-packages" in path.relative_to(root).parts
        if path.suffix in SUFFIXES and path.is_file() and not nested:
            yield path, path.read_text("utf-8", "replace")


def changed_lines(text, out):
    pairs = zip(text.split("\n"), out.split("\n"), strict=True)
    return [(old, new) for old, new in pairs if old != new]


def report_caught(all_cases, show):
    total, missed = Counter(), Counter()
    for case in all_cases:
        leaks = case.leaks()
        total.update((case.kind, "all"))
        missed.update((case.kind, "all") * leaks)
        if leaks and show:
            print("  missed:", repr(case.text[:150]))
    if len(total) == 2:
        del total["all"]
    for kind, count in sorted(total.items()):
        print(f"{kind:16} {1 - missed[kind] / count:8.2%} of {count}")


def report_source(root, show):
    lines = size = changed = seconds = 0
    for path, text in sources(root):
        start = time.perf_counter()
        out = redact(text)
        seconds += time.perf_counter() - start
        lines += text.count("\n")
        size += len(text)
        for old, _ in changed_lines(text, out) if out != text else ():
            changed += 1
            if show:
                print(f"  {path.name}: {old.strip()[:130]}")
    if lines:
        rate, speed = changed / lines * 1e4, size / seconds / 1e6
        print(f"{root}: {changed} of {lines} lines, {rate:.2f} in 10,000, {speed:.0f} MB/s")


def longest_call(text):
    """The longest single call into C, which is how long other threads may have to wait."""
    longest = started = 0.0

    def watch(frame, event, arg):
        nonlocal longest, started
        now = time.thread_time()
        # Iterating over matches raises no event of its own, so take every gap between events.
        longest = max(longest, now - started)
        started = time.thread_time()

    started = time.thread_time()
    sys.setprofile(watch)
    redact(text)
    sys.setprofile(None)
    return longest


def report_hostile():
    rows = []
    for unit in HOSTILE:
        times = []
        for size in (200_000, 800_000):
            start = time.thread_time()
            redact(unit * (size // len(unit)))
            times.append(time.thread_time() - start)
        rows.append((times[0], times[1], longest_call(unit * (200_000 // len(unit))), unit))
    small, large, _, unit = max(rows)
    print(f"slowest hostile input {unit!r}: {small:.2f} s at 200 KB, {large:.2f} s at 800 KB")
    _, _, call, unit = max(rows, key=lambda row: row[2])
    print(f"longest single call at 200 KB: {call * 1e3:.1f} ms, on {unit!r}")


def report_names(root):
    names = [path.name for path in root.rglob("*")]
    start = time.perf_counter()
    found = sum(map(is_secret_file, names))
    each = (time.perf_counter() - start) / len(names)
    print(f"is_secret_file: {each * 1e9:.0f} ns a name, {found} of {len(names)} secret")


def main():
    packages = Path(sysconfig.get_path("purelib"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[packages])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print each miss and changed line")
    args = parser.parse_args()
    report_caught(cases(args.seed, 20_000), args.show)
    rng = random.Random(args.seed)
    report_caught((named_case(rng, MORE_NAMED, "more named") for _ in range(6000)), args.show)
    report_caught(carried(rng, TUNED, "tuned", 100), args.show)
    report_caught(carried(rng, HELD_OUT, "held out", 100), args.show)
    report_caught(prefixed(rng, 5000), args.show)
    for folder in args.folders:
        report_source(folder, args.show)
    report_hostile()
    report_names(packages)


if __name__ == "__main__":
    main()
