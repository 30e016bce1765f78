import os
from unittest import mock

import pytest
import trio

from cic.git.blobs import scan_blobs
from cic.git.diff import mapped, read_hunk, write_diff
from cic.git.repository import discover
from cic.git.shadow import Shadow
from tests.support.reviews import PNG, source


@pytest.fixture
def shadow(world):
    with mock.patch.dict(os.environ, world.env, clear=True):
        return Shadow.create(world.top / "shadow", trio.run(discover, world.repo, 60))


@pytest.mark.parametrize("hunk_bytes", [1, 90, 10**9])
@pytest.mark.parametrize("appliable", [False, True])
async def test_the_index_agrees_with_git(world, shadow, hunk_bytes, appliable):
    lookalike = "diff --git a/x b/x\n@@ -1 +1 @@\n-- a\n++ b\nBinary files differ\n\\ no\r\rend"
    old = world.commit({"link": "was text\n", "moved": source(20), "gone": lookalike})
    world.git("mv", "moved", "there")
    world.git("rm", "-q", "link", "gone")
    (world.repo / "link").symlink_to("a.txt")
    files = {"a.txt": lookalike[5:] * 3, "long": f"a\n{'x' * 200_000}\nb\n", "p.png": PNG, "e": ""}
    new = world.commit(files)

    diff = await write_diff(
        shadow, old, new, world.top / "diff", hunk_bytes=hunk_bytes, appliable=appliable
    )

    counted = world.git("diff", "--numstat", "-M", old, new).replace("-\t", "0\t").split("\n")
    assert [f"{f.added}\t{f.removed}" for f in diff.files] == [
        c.rsplit("\t", 1)[0] for c in counted
    ]
    assert [file.change.path for file in diff.files if file.is_binary] == [b"p.png"]
    whole = diff.path.read_bytes()
    assert b"".join(whole[file.start : file.end] for file in diff.files) == whole
    [long] = [file for file in diff.files if file.change.path == b"long"]
    with mapped(diff) as stream:
        bodies = [read_hunk(stream, hunk)[1] for hunk in long.hunks]
    assert b"".join(bodies) == b"+a\n+%s\n+b\n" % (b"x" * 200_000)
    assert len(bodies) == (1 if hunk_bytes > 200_000 else 3)


async def test_blobs_are_streamed_and_missing_ones_skipped(world, shadow):
    world.commit({"big": "x" * 700_000, "empty": ""})
    big, empty, small = (
        world.git("rev-parse", f":{n}").encode() for n in ("big", "empty", "a.txt")
    )

    firsts = await scan_blobs(
        shadow.git, [big, b"1" * 40, empty, small, big], lambda _, blocks: next(blocks, b"")
    )

    assert 0 < len(firsts.pop(big)) < 700_000
    assert firsts == {empty: b"", small: b"one\n"}
