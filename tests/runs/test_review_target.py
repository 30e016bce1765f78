"""A review is of exactly the code that the user means, and says when that has changed."""

import sys

import pytest

from cic.codex.scripted_model import script
from cic.contract.errors import Failure
from tests.support.reviews import Planned, answering, block, finding, last_prompt, source
from tests.support.turns import Gate, outputs, result_of
from tests.support.world import write

SKILL = "---\nname: {0}\ndescription: {0}\n---\n"


def refusal(world, **arguments):
    with pytest.raises(Failure) as caught:
        Planned(world, **arguments)
    return caught.value.error


def test_the_copy_holds_a_named_commit_but_none_of_its_instructions_or_secrets(
    world, in_process_server, model
):
    skill = ".agents/skills/helper/SKILL.md"
    world.commit({"AGENTS.md": "own-root-rule\n", skill: SKILL.format("own-skill"), "gone": "g\n"})
    world.git("checkout", "-qb", "theirs")
    (world.repo / "gone").unlink()
    theirs = {"AGENTS.md": "their-root-rule\n", skill: SKILL.format("their-skill"), "a.txt": "v2\n"}
    theirs |= {".env": "their-secret\n", "private/x": "their-denied\n", "dir/new": "v3\n"}
    world.commit(theirs | {".codex/config.toml": 'developer_instructions = "their-config"\n'})
    world.git("checkout", "-q", "main")
    write(world.repo, {"a.txt": "on-disk\n", "untracked": "u\n", "dir": "a file\n"})
    world.configure_codex(
        f'review_model = "gpt-5.5"\nprojects."{world.repo}".trust_level="trusted"'
    )
    look = "cat a.txt dir/new .env private/x 2>&1 | tr a-z A-Z; ls | tr '\\n' ,"
    result = in_process_server(deny_read="private").call(
        "codex_review_changes", commit="theirs", extra_context=script({"sh": look})
    )

    seen = outputs(model.requests[-1])
    assert "V2" in seen
    assert "V3" in seen
    assert "AGENTS.md,a.txt,dir," in seen or "a.txt,AGENTS.md,dir," in seen
    assert not [word for word in ("gone", "untracked", "THEIR-") if word in seen]
    prompt = last_prompt(model)
    outside_diff = str(model.requests[0]).replace(repr(block(prompt, "diff"))[1:-1], "")
    assert ("own-root-rule" in outside_diff, "own-skill" in outside_diff) == (True, True)
    assert "their-" not in outside_diff
    assert result["reviewed"] == {
        "base": world.git("rev-parse", "main"),
        "target": world.git("rev-parse", "theirs"),
        "name": "commit theirs",
    }
    assert (result["meta"]["model"], model.requests[0]["model"]) == ("gpt-5.5", "gpt-5.5")
    assert result["meta"]["reasoning_effort"] == model.requests[0]["reasoning"]["effort"]


def test_the_copy_holds_a_hooks_index_without_a_staged_secret(world, in_process_server, model):
    world.commit({".env": "placeholder\n"})
    inner = world.repo / "sub"
    world.git("init", "-q", str(inner))
    world.commit({"s.txt": "in-submodule\n"}, cwd=inner)
    world.commit({})
    env = {"GIT_INDEX_FILE": str(world.repo / ".git/next-index")}
    write(world.repo, {"a.txt": "being-committed\n", ".env": "real-value\n"})
    world.git("add", "-A", env=world.env | env)
    write(world.repo, {"a.txt": "on-disk\n"})
    steps = script({"sh": "cat a.txt .env sub/s.txt | tr a-z A-Z"})
    in_process_server(env=env).call("codex_review_changes", scope="staged", extra_context=steps)

    seen = outputs(model.requests[-1])
    assert [w for w in ("BEING-COMMITTED", "PLACEHOLDER", "IN-SUBMODULE") if w not in seen] == []
    assert not model.was_sent("real-value")


def test_a_partial_clone_that_has_only_the_diff_is_still_reviewed(world, in_process_server, model):
    world.commit({"other.txt": "never fetched\n"})
    world.commit({"a.txt": "two\n"})
    world.commit({"other.txt": "later\n"})
    world.git("config", "uploadpack.allowFilter", "true")
    clone = world.top / "partial"
    world.git("clone", "-q", "--filter=blob:none", world.repo.as_uri(), str(clone))
    world.git("show", "HEAD~1", cwd=clone)
    context = answering(finding())
    result = in_process_server(cwd=clone).call(
        "codex_review_changes", commit="HEAD~1", confirm=True, extra_context=context
    )

    assert (result["verdict"], "could not be copied" in result["notes"][0]) == ("fail", True)
    assert f"git show {result['reviewed']['target']}:PATH" in last_prompt(model)


def test_a_result_goes_stale_when_its_target_changes(world, in_process_server, monkeypatch):
    write(world.repo, {"src/x.py": "1\n"})
    gate, server = Gate(monkeypatch), in_process_server()
    steps = script({"gate": True})
    job = server.call("codex_review_changes_async", paths=["src"], extra_context=steps)["job_id"]
    gate.await_arrival()
    write(world.repo, {"src/x.py": "2\n"})
    gate.open()
    result = result_of(server, job)

    assert (result["verdict"], result["stale"]) == ("pass", True)
    [row] = server.call("codex_job_list")["jobs"]
    assert (row["title"], row["headline"][-5:]) == ("uncommitted work on main in src", "stale")
    shown = world.cic("result", job)
    assert (shown.returncode, b"Stale" in shown.stdout) == (1, True)
    assert b"Reviewed: uncommitted work on main in src" in shown.stdout

    world.commit({"src/x.py": "1\n", "elsewhere.py": "e\n"})
    assert not result_of(server, job)["stale"]
    assert world.cic("result", job).returncode == 0


def test_a_patch_is_reviewed_before_it_is_applied_and_then_revised(world, in_process_server, model):
    write(world.repo, {"wip.txt": "the user's own\n"})
    server = in_process_server()
    first = server.call("codex_delegate", task=script({"sh": "echo first > a.txt"}))["meta"][
        "job_id"
    ]
    dry = server.call("codex_dry_run", patch_of=first[:8])
    bug = finding(file="a.txt", line=1, severity="high")
    steps = script({"sh": "tr a-z A-Z < a.txt"}, {"say": {"findings": [bug]}})
    review = server.call("codex_review_changes", patch_of=first[:8], extra_context=steps)

    assert "FIRST" in outputs(model.requests[-1])
    assert "+first" in last_prompt(model)
    assert "wip.txt" not in last_prompt(model)
    assert (review["reviewed"], review["stale"]) == (dry["reviewed"], False)
    assert review["findings"][0]["location"] == "in_diff"
    assert (world.repo / "a.txt").read_text() == "one\n"

    task = script({"sh": "echo second >> a.txt"})
    second = server.call("codex_delegate", follow_up=review["meta"]["job_id"], task=task)
    assert "+first\n+second" in second["diff"]
    context = answering(earlier_findings=[{"id": "F1", "status": "fixed"}])
    again = server.call(
        "codex_review_changes", follow_up=second["meta"]["job_id"], extra_context=context
    )
    assert " first\n+second" in block(last_prompt(model), "since")
    assert (again["verdict"], again["earlier_findings"][0]["status"]) == ("pass", "fixed")

    no_patch = server.call("codex_dry_run", patch_of=review["meta"]["job_id"])
    both = server.call("codex_dry_run", patch_of=first, base="main")
    assert (no_patch["error"]["code"], both["error"]["code"]) == ("no_patch", "invalid_arguments")


def test_since_base_covers_a_branch_with_its_uncommitted_work(world):
    world.commit({".cic.toml": 'base = "develop"\n'})
    world.git("branch", "develop")
    world.git("checkout", "-qb", "topic")
    world.commit({"b.py": "b\n", "undone.py": "u\n"}, "First step")
    assert 'base="develop"' in Planned(world).plan.notes[0]

    write(world.repo, {"b.py": "edited\n", "new.py": "n\n"})
    (world.repo / "undone.py").unlink()
    planned = Planned(world, scope="since_base")
    assert (planned.files, planned.omitted) == ({"b.py", "new.py"}, {})
    assert "+edited" in planned.text
    assert "First step" in block(planned.text, "messages")
    assert planned.plan.reviewed.name == "topic since develop, with uncommitted work"
    assert Planned(world, scope="since_base", base="HEAD").files == {"b.py", "new.py", "undone.py"}


def test_a_base_that_only_the_remote_has_is_named(world):
    clone = world.top / "clone"
    world.git("clone", "-q", str(world.repo), str(clone))
    world.git("branch", "-m", "topic", cwd=clone)
    error = refusal(world, cwd=clone, base="main")

    assert (error.code, error.repair.arguments) == ("invalid_base", {"base": "origin/main"})
    assert "origin/main" in error.message


@pytest.mark.parametrize("rule", ["work", "work/", "/work/*", "work/ws/"])
def test_an_ignored_folder_is_refused(world, rule):
    world.commit({".gitignore": f"{rule}\nforced/\n"})
    write(world.repo, {"work/ws/.jj/x": "", "work/ws/a.txt": "inner\n", "a.txt": "outer\n"})
    write(world.repo, {"forced/f.py": "f\n", "new/n.py": "n\n"})
    world.git("add", "-f", "forced")
    error = refusal(world, cwd=world.repo / "work/ws")

    assert (error.code, str(world.repo) in error.message) == ("invalid_workspace_root", True)
    for folder in ("forced", "new"):
        assert "a.txt" in Planned(world, cwd=world.repo / folder).files


def test_paths_may_be_absolute_and_a_near_miss_is_suggested(world):
    write(world.repo, {"src/x.py": "x\n", "src/y.py": "y\n", "z.py": "z\n"})
    (link := world.top / "link").symlink_to(world.repo)

    assert Planned(world, paths=[f"{link}/src/", f":!{world.repo}/src/y.py"]).files == {"src/x.py"}
    assert len(Planned(world, paths=[str(world.repo)]).files) == 3
    assert refusal(world, paths=[f"{world.repo}/../home"]).code == "invalid_paths"
    assert "mean src/x.py?" in refusal(world, cwd=world.repo / "src", paths=["x.py"]).message
    assert 'base="main"' in refusal(world, paths=["main"]).message


@pytest.mark.parametrize("folder", ["tool", ".venv"])
def test_source_beside_a_virtual_environment_is_reviewed(world, folder):
    world.run(sys.executable, "-m", "venv", "--without-pip", folder)
    (world.repo / folder / ".gitignore").unlink(missing_ok=True)
    [packages] = (world.repo / folder).glob("lib/*/site-packages")
    record = "../../../bin/tidy,sha256=x,1\ntidy.py,,\n"
    write(packages, {"tidy.py": "t\n", "tidy-1.dist-info/RECORD": record})
    own = {f"{folder}/{name}" for name in ("app.py", "lib/util.py", "bin/deploy")}
    write(world.repo, dict.fromkeys([*own, f"{folder}/bin/tidy", f"{folder}/.env"], "x\n"))
    planned = Planned(world)

    assert planned.files == own
    assert planned.omitted == {f"{folder}/": "generated", f"{folder}/.env": "secret"}


def test_new_files_do_not_crowd_out_the_tracked_edit(world):
    world.commit({"z/edited.py": "1\n"})
    for suffix in ("csv", "odd"):
        write(world.repo, {f"a/{number}.{suffix}": source(3) for number in range(1000)})
    write(world.repo, {"z/edited.py": source(50), "0/new.py": source(50)})

    assert {"z/edited.py", "0/new.py"} <= Planned(world, cap=20_000).files


def test_rules_come_from_the_checkout_or_from_before_the_change(world):
    def rules(word):
        return {
            ".cic.toml": f'review_rules = ["{word}-project"]\n',
            "pkg/deep/AGENTS.md": f"{word}-deep\n",
            "pkg/deep/x.py": f"{word}\n",
        }

    write(world.home, {"notes.md": "outside-the-project\n"})
    write(world.repo, {"pkg/CLAUDE.md": "linked-rule\n", "web/w.py": "", "key/k.py": ""})
    links = {"pkg": "CLAUDE.md", "web": world.home / "notes.md", "key": "../.git/config"}
    for folder, target in links.items():
        (world.repo / folder / "AGENTS.md").symlink_to(target)
    world.commit(rules("old") | {"other/AGENTS.md": "unrelated-rule\n"})
    added = {"pkg/AGENTS.override.md": "new-override\n", "web/w.py": "w\n", "key/k.py": "k\n"}
    world.commit(rules("new") | added)

    def told(**arguments):
        text = Planned(world, **arguments).text
        return text.replace(block(text, "diff"), "")

    text = told(commit="HEAD")
    assert text.index("old-project") < text.index("linked-rule") < text.index("old-deep")
    assert not [word for word in ("new-", "unrelated-", "outside-", "[core]") if word in text]
    write(world.repo, {"pkg/deep/x.py": "3\n", ".cic.toml": 'review_rules = "typed-now"\n'})
    assert [w for w in ("typed-now", "new-override", "new-deep") if w not in told()] == []
    assert "linked-rule" not in told()


def test_long_rules_are_cut_and_the_prompt_stays_within_the_cap(world):
    world.commit({"pkg/AGENTS.md": source(2000, "rule")})
    write(world.repo, {f"pkg/{number}.py": source(20) for number in range(60)})
    planned = Planned(world, cap=20_000)

    assert 18_000 < len(planned.text.encode()) <= 20_000
    assert "rules were cut" in planned.plan.notes[0]
