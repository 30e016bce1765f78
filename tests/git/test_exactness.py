"""A patch gives the bytes that were left. CIC_TEST_SEEDS and CIC_TEST_COMMITS ask for more."""

import os
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path
from random import Random

import pytest

from cic.contract.errors import Failure
from tests.support.trees import contents, numbered, put, scramble
from tests.support.world import write

SEEDS = range(int(os.environ.get("CIC_TEST_SEEDS", "4")))
PROJECT = Path(__file__).parents[2]
CONVERSIONS = [
    ("", "true"),
    ("* text=auto\n", "false"),
    ("*.txt text eol=crlf\n*.bin binary\n", "false"),
    ("", "input"),
]


def start_from_random_work(world, random):
    """Committed, staged, unstaged and untracked files."""
    scramble(world.repo, random, 12)
    world.commit({})
    scramble(world.repo, random, 3)
    world.git("add", "-A")
    scramble(world.repo, random, 3)
    # An empty folder inside one that becomes a file would be in the way.
    world.run("sh", "-c", "find . -depth -type d -empty ! -path './.git/*' -delete")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_edits_to_random_trees_come_back_exactly(world, bench, seed):
    random = Random(seed)
    for apply in (bench.apply_by_hand, bench.apply, bench.apply_by_hand):
        start_from_random_work(world, random)
        run = bench.delegate(lambda tree: scramble(tree, random, 10))

        assert run.seen == contents(world.repo)
        assert set(run.uncarried.values()) <= {"empty_folder"}
        apply(run)
        assert contents(world.repo) == run.left
    assert len(list(bench.pool.path.iterdir())) == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_random_edits_come_back_up_to_the_repositorys_line_ends(world, bench, seed):
    def plain(files):
        return {name: (kind, data.replace(b"\r", b"")) for name, (kind, data) in files.items()}

    random = Random(f"eol {seed}")
    rules, autocrlf = CONVERSIONS[seed % len(CONVERSIONS)]
    if random.random() < 0.5:  # Rules that arrive late leave blobs with the wrong line ends.
        start_from_random_work(world, random)
    write(world.repo, {".gitattributes": rules})
    world.git("config", "core.autocrlf", autocrlf)
    start_from_random_work(world, random)
    run = bench.delegate(lambda tree: scramble(tree, random, 10))

    assert plain(run.seen) == plain(contents(world.repo))
    bench.apply_by_hand(run)
    assert plain(contents(world.repo)) == plain(run.left)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_revision_of_random_edits_keeps_them_and_the_users_later_work(world, bench, seed):
    random = Random(f"revise {seed}")
    start_from_random_work(world, random)
    first = bench.delegate(lambda tree: scramble(tree, random, 10))
    write(world.repo, {"later": "the user moved on\n"})
    second = bench.delegate(lambda tree: scramble(tree, random, 5), follows=first)

    assert second.seen == first.left | {"later": ("file", b"the user moved on\n")}
    write(world.repo, {"latest": "and again\n"})
    bench.apply(second)
    assert contents(world.repo) == second.left | {"latest": ("file", b"and again\n")}


@pytest.mark.parametrize(
    "edit",
    [
        r"printf '\0' > 'd /bin'; : > 'd /empty'; chmod +x 'd /f'; echo z > z",
        "mv link t; mkdir link; mv t link/inner; echo z > z",
    ],
)
def test_changes_whose_plain_diff_git_cannot_apply(world, bench, edit):
    (world.repo / "link").symlink_to("a.txt")
    world.commit({"d /f": "f\n"})
    run = bench.delegate(edit)
    bench.apply_by_hand(run)

    assert contents(world.repo) == run.left
    assert run.result.diff.endswith("+++ b/z\n@@ -0,0 +1 @@\n+z\n")


def test_this_projects_history_replays_exactly(world, bench):
    def project_git(*arguments):
        command = ["git", "-c", "safe.directory=*", "-C", PROJECT, *arguments]
        return subprocess.run(command, env=world.env, capture_output=True, check=True).stdout

    def become(commit, root):
        with tarfile.open(fileobj=BytesIO(project_git("archive", commit))) as archive:
            wanted = {
                member.name: ("link", member.linkname.encode())
                if member.issym()
                else (
                    "program" if member.mode & 0o100 else "file",
                    archive.extractfile(member).read(),
                )
                for member in archive
                if not member.isdir()
            }
        present = contents(root)
        for name in present.keys() - wanted.keys():
            (root / name).unlink()
        for name, file in wanted.items() - present.items():
            put(root, name, *file)
        return wanted

    if not (PROJECT / ".git").exists():
        pytest.skip("not a git checkout")
    commits = project_git("rev-list", "--first-parent", "--reverse", "HEAD").decode().split()
    step = max(1, len(commits) // int(os.environ.get("CIC_TEST_COMMITS", "3")))
    for commit in commits[(len(commits) - 1) % step :: step]:
        run = bench.delegate(lambda tree, commit=commit: become(commit, tree))
        bench.apply_by_hand(run)

        assert contents(world.repo) == run.left, commit
        world.commit({})


# Each goes around Codex's edits: before them, and after them.
GIT_MOVES = [
    (":", "git stash -qu; git stash pop -q || :"),
    (":", "git add -A; git commit -q --allow-empty -m work"),
    (":", "git add -A; git commit -q --allow-empty --amend -m work"),
    ("git checkout -qb fix", "git add -A; git commit -q --allow-empty -m work"),
    ("git checkout -qb fix main", ":"),
    ("git checkout -q main~1", "git add -A; git commit -q --allow-empty -m work"),
    ("git reset -q --hard main", ":"),
    ("git reset -q --soft main~1", ":"),
    ("git reset -q main", "git add -A; git commit -q --allow-empty -m work"),
]


@pytest.mark.parametrize("seed", range(3 * len(SEEDS)))
def test_git_moves_and_the_users_edits_never_mix_and_undo_is_exact(world, bench, seed):
    """Codex edits one folder and the user another. Both edit one file, far apart."""
    random = Random(f"moves {seed}")
    before, after = GIT_MOVES[seed % len(GIT_MOVES)]
    codex, user, lines = world.repo / "codex", world.repo / "user", {}

    def edit_shared(root, line):
        text = (root / "shared").read_text()
        (root / "shared").write_text(text.replace(f"\n{line}\n", f"\nedit {line}\n"))

    def user_works(line):
        user.mkdir(exist_ok=True)
        scramble(user, random, 4)
        edit_shared(world.repo, line)
        lines[f"l{line}"] = f"edit {line}"

    def codex_works(tree):
        bench.sh(before, cwd=tree)
        scramble(tree / "codex", random, 8)
        edit_shared(tree, 3)
        bench.sh(after, cwd=tree)
        left.update(contents(tree / "codex"))

    world.commit({"shared": numbered(40), "codex/.gitkeep": ""})
    scramble(codex, random, 10)
    bench.sh("find codex -depth -type d -empty -delete")
    world.commit({})
    user_works(10)
    world.commit({})
    user_works(17)
    left, original = {}, contents(codex)
    run = bench.delegate(codex_works)
    user_works(24)
    if random.random() < 0.5:
        world.commit({})
    users = contents(user)

    bench.apply(run)
    assert (contents(codex), contents(user)) == (left, users)
    assert (world.repo / "shared").read_text() == numbered(40, l3="edit 3", **lines)
    user_works(31)
    users = contents(user)
    bench.apply(run, undo=True)
    assert (contents(codex), contents(user)) == (original, users)
    assert (world.repo / "shared").read_text() == numbered(40, **lines)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_apply_over_random_later_edits_is_refused_whole_or_undone_whole(world, bench, seed):
    random = Random(f"undo {seed}")
    rules, autocrlf = CONVERSIONS[seed % len(CONVERSIONS)]
    write(world.repo, {".gitattributes": rules})
    world.git("config", "core.autocrlf", autocrlf)
    start_from_random_work(world, random)
    run = bench.delegate(lambda tree: (scramble(tree, random, 6), write(tree, {"new": "new\n"})))
    scramble(world.repo, random, 2)
    before = contents(world.repo)

    try:
        bench.apply(run)
    except Failure as failure:
        code = failure.error.code
    else:
        code = "applied" if (world.repo / "new").exists() else None
        bench.apply(run, undo=True)
    assert code in ("applied", "apply_conflict")
    assert contents(world.repo) == before
