import random

import trio

from cic.base import processes
from cic.contract.common import Finding
from cic.runs.review.locations import locate, unlocated
from cic.secrets.redact import MARKER
from tests.bench import redaction as bench
from tests.support.reviews import Planned, finding, source
from tests.support.world import write


def located(planned, *places):
    fields = (dict(zip(("file", "line", "line_end"), place, strict=False)) for place in places)
    findings = unlocated([Finding(**finding(**one)) for one in fields])
    trio.run(locate, findings, planned.plan, planned.cwd)
    return findings


def test_places_are_checked_against_the_reviewed_revision(world):
    world.commit({"src/x.py": source(40), "same.py": "1\n2", "gone.py": "g\nh\n", "empty": ""})
    (world.repo / "gone.py").unlink()
    world.commit({"src/x.py": source(40).replace("line 30 ", "edit 30 "), "odd\n.py": "o\n"})
    write(world.repo, {"src/x.py": source(99, "disk"), "later.py": "l\n"})
    expected = {
        ("src/x.py", 30): "in_diff",
        ("src/x.py", 2, 30): "in_diff",
        ("src/x.py",): "in_diff",
        ("gone.py", 2): "in_diff",
        ("odd\\n.py", 1): "in_diff",
        ("src/x.py", 2): "in_file",
        ("src/x.py", 2, 999): "in_file",
        ("src/x.py", 40): "in_file",
        ("same.py", 2): "in_file",
        ("same.py",): "in_file",
        **dict.fromkeys(
            [("src/x.py", 41), ("src/x.py", 0), ("src/x.py", -1), ("same.py", 3), ("gone.py", 3)],
            "not_found",
        ),
        **dict.fromkeys(
            [("empty", 1), ("later.py", 1), ("src",), ("/etc/passwd", 1), ("../x", 1), (None, 1)],
            "not_found",
        ),
    }
    findings = located(Planned(world, commit="HEAD"), *expected)

    assert dict(zip(expected, (one.location for one in findings), strict=True)) == expected
    excerpt = findings[0].excerpt.split("\n")
    assert (len(excerpt), excerpt[2]) == (5, "   30 edit 30 of some ordinary source")
    assert not any(one.excerpt for one in findings if one.location == "not_found")


def test_other_spellings_are_rewritten_from_the_root(world):
    world.commit({"x.py": "the one at the root\n"})
    write(world.repo, {"src/x.py": "changed\n"})
    spellings = ("x.py", "./src/x.py", "b/src/x.py", "a/src/x.py", f"{world.repo}/src/x.py")
    findings = located(Planned(world, cwd=world.repo / "src"), *((name, 1) for name in spellings))

    assert {(one.file, one.location) for one in findings} == {("src/x.py", "in_diff")}


def test_excerpts_hold_no_secret(world):
    key = bench.pem(random.Random(1), size=2000)
    world.commit({".env": "private\n", "id_rsa": "private key\n", "k.py": "\n".join(key)})
    world.git("mv", "id_rsa", "notes.txt")
    places = [(".env", 1), ("notes.txt", 1), ("k.py", 20), ("k.py", len(key))]
    env, renamed, middle, end = located(Planned(world), *places)

    assert (env.location, env.excerpt, renamed.excerpt) == ("in_file", None, None)
    assert (middle.excerpt.count(MARKER), end.excerpt.count(MARKER)) == (5, 2)


def test_a_denied_file_is_not_quoted_though_unchanged(world):
    world.commit({"private.txt": "private\n"})
    planned = Planned(world, deny_read="private.txt")
    denied, other = located(planned, ("private.txt", 1), ("a.txt", 1))

    assert (denied.location, denied.excerpt, other.excerpt) == ("in_file", None, "    1 one")


def test_many_findings_and_large_files_take_two_git_runs(world, monkeypatch):
    files = {f"f{number}.py": f"file {number}\n" for number in range(150)}
    world.commit(files | {"big.txt": f"a\n{'x ' * 400_000}\n" + source(30_000)})
    planned, runs, run = Planned(world), [], processes.run
    monkeypatch.setattr(
        processes, "run", lambda argv, **more: runs.append(argv) or run(argv, **more)
    )
    wide, last, *rest = located(
        planned, ("big.txt", 2), ("big.txt", 30_002), *((f, 1) for f in files)
    )

    assert len(runs) == 2
    assert len(wide.excerpt) < 400
    assert last.excerpt.endswith("30002 line 30000 of some ordinary source")
    assert {one.location for one in rest} == {"in_file"}
    assert (rest[0].excerpt, rest[-1].excerpt) == ("    1 file 0", None)
