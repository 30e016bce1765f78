from pathlib import Path

import pytest

from cic.contract.errors import Failure
from cic.git.revisions import infer_scope, pathspecs
from tests.support.reviews import Planned, block
from tests.support.world import write


def refusal(call, *arguments, **options):
    with pytest.raises(Failure) as caught:
        call(*arguments, **options)
    return caught.value.error


@pytest.mark.parametrize(
    ("given", "scope"),
    [
        ((None, None, None), "working_tree"),
        ((None, "main", None), "branch"),
        ((None, None, "HEAD"), "commit"),
        ((None, "main", "topic"), "branch"),
        (("staged", None, None), "staged"),
        (("branch", None, "topic"), "branch"),
    ],
)
def test_the_scope_follows_from_the_arguments(given, scope):
    assert infer_scope(*given) == scope


@pytest.mark.parametrize(
    ("given", "code"),
    [
        (("working_tree", "main", None), "invalid_arguments"),
        (("staged", None, "HEAD"), "invalid_arguments"),
        (("commit", "main", "HEAD"), "invalid_arguments"),
        (("commit", None, None), "invalid_commit"),
    ],
)
def test_contradictions_are_errors(given, code):
    assert refusal(infer_scope, *given).code == code


@pytest.mark.parametrize(
    "paths", [["../x"], ["a/../../x"], ["/etc"], [" "], [":!"], [":(attr:x)y"], ["a"] * 1001]
)
def test_bad_paths_are_errors(paths):
    assert refusal(pathspecs, paths, Path("/project")).code == "invalid_paths"


def test_every_spelling_of_an_exclude():
    assert set(pathspecs(["!a", ":!a", ":^a", ":(exclude)a"], Path())) == {":(exclude)a"}


def test_any_revision_that_git_accepts(world):
    wanted = world.commit({"b.py": "two\n"}, "Add the second file")
    world.git("tag", "-a", "-m", "tag", "v1")
    world.git("branch", "naïve/topic")
    world.commit({"c.py": "three\n"})
    world.git("branch", "-u", "naïve/topic")
    forms = ["HEAD~1", "@^", wanted[:8], "v1", "naïve/topic", "@{u}", "main@{1}", ":/second file"]

    for form in forms:
        planned = Planned(world, commit=form)
        assert (planned.files, planned.plan.tree) == ({"b.py"}, wanted), form
    assert "Add the second file" in block(planned.text, "messages")


def test_what_names_no_commit_is_refused(world):
    for form in ("nope", "HEAD:a.txt", "HEAD^{tree}", "^HEAD", "--output=stolen", "HEAD~9"):
        assert refusal(Planned, world, commit=form).code == "invalid_commit", form
    error = refusal(Planned, world, base="main..HEAD")

    assert (error.code, "separately" in error.message) == ("invalid_base", True)
    assert not (world.repo / "stolen").exists()


def test_branch_range_merge_and_root(world):
    root = world.git("rev-parse", "HEAD")
    world.git("checkout", "-qb", "topic")
    world.commit({"b.py": "b\n"}, "First step")
    world.commit({"c.py": "c\n"}, "Second step")
    world.git("checkout", "-q", "main")
    world.commit({"main.py": "m\n"}, "Elsewhere")
    assert Planned(world, base="main", commit="topic~1").files == {"b.py"}

    world.git("checkout", "-q", "topic")
    clean = Planned(world, scope="branch")
    assert (clean.files, clean.meta.base, clean.plan.notes) == ({"b.py", "c.py"}, "main", [])
    assert "First step" in clean.text
    assert "Second step" in clean.text
    assert "Elsewhere" not in clean.text

    write(world.repo, {"new.py": "uncommitted\n"})
    dirty = Planned(world, base="main")
    assert dirty.files == {"b.py", "c.py"}
    assert "Uncommitted edits" in dirty.plan.notes[0]

    world.git("checkout", "-q", "main")
    world.git("merge", "-q", "--no-edit", "topic")
    assert Planned(world, commit="HEAD").files == {"b.py", "c.py"}
    assert Planned(world, commit=root).files == {"a.txt"}


def test_a_replacement_cannot_change_a_commits_parent(world):
    world.git("checkout", "-qb", "decoy")
    world.commit({"b.py": "b\n"}, "Decoy")
    world.git("checkout", "-q", "main")
    world.commit({"b.py": "b\n", "c.py": "c\n"})
    world.git("replace", "--graft", "HEAD", "decoy")

    assert Planned(world, commit="HEAD").files == {"b.py", "c.py"}


def test_the_default_base_is_the_remotes_own(world):
    world.git("branch", "-m", "release")
    assert refusal(Planned, world, scope="branch").code == "invalid_base"

    clone = world.top / "clone"
    world.git("clone", "-q", "-o", "hub", str(world.repo), str(clone))
    world.commit({"b.py": "b\n"}, cwd=clone)
    planned = Planned(world, cwd=clone, scope="branch")

    assert (planned.meta.base, planned.files) == ("hub/release", {"b.py"})


def test_unrelated_histories(world):
    world.git("checkout", "-q", "--orphan", "other")
    world.commit({"b.py": "b\n"}, "Unrelated")

    assert refusal(Planned, world, base="main").code == "invalid_base"


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_repository_with_no_commits(world, object_format):
    fresh = world.top / "fresh"
    world.git("init", "-q", f"--object-format={object_format}", str(fresh))
    write(fresh, {"staged.py": "s\n", "new.py": "n\n"})
    world.git("add", "staged.py", cwd=fresh)

    assert Planned(world, cwd=fresh).files == {"staged.py", "new.py"}
    assert Planned(world, cwd=fresh, scope="staged").files == {"staged.py"}
    assert refusal(Planned, world, cwd=fresh, scope="branch").code == "invalid_base"
    assert refusal(Planned, world, cwd=fresh, commit="HEAD").code == "invalid_commit"


def test_shallow_and_partial_clones_name_what_they_lack(world):
    world.git("branch", "old")
    world.commit({"a.txt": "two\n"})
    world.git("config", "uploadpack.allowFilter", "true")
    shallow, partial = world.top / "shallow", world.top / "partial"
    world.git("clone", "-q", "--depth=1", world.repo.as_uri(), str(shallow))
    world.git("clone", "-q", "--filter=blob:none", world.repo.as_uri(), str(partial))

    for clone in (shallow, partial):
        assert refusal(Planned, world, cwd=clone, commit="HEAD").code == "missing_objects"
        write(clone, {"a.txt": "three\n"})
        assert "+three" in Planned(world, cwd=clone).text
    world.git("fetch", "-q", "--depth=1", "origin", "old:old", cwd=shallow)
    assert refusal(Planned, world, cwd=shallow, base="old").code == "missing_objects"
