"""`verify` and repairs, through the installed command and the real codex."""

import json
import os
import signal

import pytest

from cic.codex.scripted_model import script
from tests.support.faults import linux_only
from tests.support.rounds import TASK, play
from tests.support.sandboxes import large, mounted_only
from tests.support.turns import LIMIT, Gate, await_activity, prompts, result_of
from tests.support.world import MODE, until, write

CHECK = "sh tests/check.sh"


@pytest.fixture
def project(world):
    check = 'echo "value: $(cat a.txt)"; grep -qx right a.txt && echo "39 skipped"\n'
    world.commit({"tests/check.sh": check, ".gitignore": "*.gen\nbuild/\ndeps/\n"})


def delegate(world, *options, task=TASK):
    done = world.cic("delegate", task, "--json", *options)
    return done.returncode, json.loads(done.stdout)


def test_a_failure_comes_first_whatever_codex_says(world, project, model):
    task = script({"sh": "echo wrong > a.txt"}, {"say": "All tests pass."})
    status, result = delegate(world, "--verify", CHECK, task=task)
    headline = "verify failed (exit 1); fails without the patch too; 1 file, +1 -1; not applied"

    assert (status, result["summary"]) == (1, "All tests pass.")
    assert [*result.items()][:2] == [("ok", True), ("headline", headline)]
    assert result["verification"]["before_exit_code"] == 1
    assert result["verification"]["output_tail"] == "value: wrong\n"
    assert result["meta"]["commands_run"] == 1
    assert result["meta"]["reasoning_effort"] == model.requests[0]["reasoning"]["effort"]
    assert not any("format" in (request.get("text") or {}) for request in model.requests)
    assert world.cic("result").stdout.decode().startswith(headline)
    world.cic("apply", result["meta"]["job_id"])
    assert json.loads(world.cic("jobs", "--json").stdout)["jobs"][0]["headline"].endswith(
        "-1; applied"
    )


def test_nothing_that_the_user_will_lack_can_make_it_pass(world, project):
    write(world.repo, {"mine.gen": "old\n"})
    leave = (
        "echo two > a.txt; touch new.gen $TMPDIR/x; echo new > mine.gen; mkdir build empty; "
        "touch build/out; git tag marked"
    )
    look = (
        "test -e new.gen || test -e $TMPDIR/x || test -e build || test -e empty || "
        "grep new mine.gen || git tag | grep marked"
    )
    status, result = delegate(world, "--verify", look, task=script({"sh": leave}))

    assert (status, result["verification"]["exit_code"]) == (1, 1)
    saved = {entry["path"] for entry in result["not_in_patch"] if entry["saved_at"]}
    assert saved == {"new.gen", "mine.gen", "build/out"}


@pytest.mark.parametrize("files", [3, 1100])
@pytest.mark.parametrize("are_packages", [True, False])
def test_what_codex_did_in_a_folder_that_the_user_has_is_still_there(
    world, project, files, are_packages
):
    if MODE == "plain" and (files > 1000 or are_packages):
        pytest.skip("in plain mode, a delegate cannot write there")
    if are_packages:
        world.env["CODEX_IN_CLAUDE_DEPENDENCY_DIRS"] = "deps"
    write(world.repo, {f"deps/{name}": "old\n" for name in (*range(files), "old/x", "moved/y")})
    install = (
        "cd deps; mkdir added; echo new > added/lib; echo new > 0; rm 1; ln -s added/lib link; "
        "rm -r old; mkdir old; mv moved renamed; echo two > ../a.txt"
    )
    look = "cd deps; cat link 0 2 renamed/y; ls -d 1 moved old old/x 2>/dev/null | xargs"
    status, result = delegate(world, "--verify", look, task=script({"sh": install}))

    kept = "old" if are_packages else "1 moved old old/x"
    assert (status, result["verification"]["output_tail"]) == (0, f"new\nnew\nold\nold\n{kept}\n")
    assert (world.repo / "deps/0").read_text() == "old\n"


@pytest.mark.parametrize("files", [0, 1100])
def test_a_folder_that_only_holds_ignored_ones_is_not_itself_taken_over(world, project, files):
    if MODE == "plain" and files:
        pytest.skip("a delegate lacks a large ignored folder in plain mode")
    write(world.repo, {f"app/{name}": "old\n" for name in ("a.gen", "deps/a")})
    write(world.repo, {f"app/deps/{name}": "" for name in range(files)})
    task = script({"sh": ": > new; cd app; echo new | tee a.gen deps/a; mkdir logs"})
    _, result = delegate(world, "--verify", "cd app; ls; cat a.gen deps/a", task=task)

    assert result["verification"]["output_tail"].split() == ["a.gen", "deps", "old", "new"]


@pytest.mark.parametrize(
    ("edit", "check"),
    [
        ("rm -r src/old", "test ! -d src/old"),
        ("echo new > src/deep/v", "make"),
        ("echo new > src/deep/v; mkdir -p src/a/b; : > src/a/b/c", "make"),
        ("echo new > src/deep/v; rm -r src/gone", "make"),
    ],
)
def test_folders_and_their_times_are_as_after_the_apply(world, edit, check):
    rules = "test: out\n\tgrep new out\nout: src\n\tcp src/deep/v out\n"
    sources = {f"src/{name}": "old\n" for name in ("deep/v", "old/v", "gone/deep/v")}
    world.commit({".gitignore": "out\n", "Makefile": rules} | sources)
    world.run("sh", "-c", "mkdir src/old/empty; sleep 0.02; make out")
    _, result = delegate(world, "--verify", check, task=script({"sh": edit}))
    world.cic("apply", result["meta"]["job_id"])

    users = world.run("sh", "-c", check, check=False).returncode
    assert (result["verification"]["exit_code"], users == 0) == (users, ";" in edit)


def test_a_check_that_fixes_the_files_is_no_pass_until_codex_has(world, project, monkeypatch):
    fixer = "sed -i s/ugly/right/ a.txt; touch tests/check.sh report.xml"
    look = "cat a.txt > seen; ls report.xml >> seen; echo right > a.txt"
    play(monkeypatch, [["echo ugly > a.txt"]], [["echo ugly > a.txt"], [look]])

    status, result = delegate(world, "--verify", fixer)
    check = result["verification"]
    assert (status, check["exit_code"], check["passed"]) == (1, 0, False)
    assert (check["changed_files"], check["before_exit_code"]) == (["a.txt"], 0)
    assert "+ugly" in result["diff"]
    assert result["headline"].startswith("verify failed (it changed 1 file)")

    status, result = delegate(world, "--verify", fixer, "--max-repairs", "1")
    assert (status, result["patch"]["files"]) == (0, ["a.txt", "seen"])
    assert "+++ b/seen\n@@ -0,0 +1 @@\n+ugly\n" in result["diff"]


def test_repairs_go_to_the_same_thread_until_it_passes(world, project, model, monkeypatch):
    turns = [
        ["echo first > a.txt; echo work > notes.gen"],
        ["echo second > a.txt"],
        ["echo right > a.txt", {"say": {"summary": "Fixed.", "next_steps": ["Ship."]}}],
    ]
    play(monkeypatch, turns)
    done = world.cic("delegate", TASK, "--verify", CHECK, "--max-repairs", "5")
    result = json.loads(world.cic("result", "--json").stdout)
    *_, first, second = prompts(model.requests[-1])

    assert done.returncode == 0
    assert done.stdout.startswith(b"verify passed after 2 repairs; 1 file, +1 -1; 1 saved outside")
    assert b"  39 skipped\n" in done.stdout
    assert ("value: first" in first, "value: second" in second) == (True, True)
    assert "Do not weaken" in second
    assert (result["summary"], result["next_steps"]) == ("Fixed.", ["Ship."])
    assert result["verification"]["before_exit_code"] is None
    assert result["meta"]["usage"]["total_tokens"] == 110 * len(model.requests) == 660


def test_repairs_stop_at_their_limit_or_when_one_changes_nothing(world, project, monkeypatch):
    gutted = "echo 'exit 4' > tests/check.sh"
    play(monkeypatch, [[gutted], ["touch 1"], ["touch 2"]], [["touch 1"], ["true"], ["touch 2"]])

    _, limited = delegate(world, "--verify", CHECK, "--max-repairs", "1")
    _, idle = delegate(world, "--verify", CHECK, "--max-repairs", "5")

    assert limited["headline"].startswith("verify failed (exit 4) after 1 repair")
    assert "altered tests in 1 file" in limited["headline"]
    assert limited["verification"]["altered_tests"] == ["tests/check.sh"]
    assert (idle["verification"]["repairs"], idle["patch"]["files"]) == (1, ["1"])
    assert "changed nothing" in idle["notes"][0]


def test_a_repair_that_is_cut_short_keeps_the_newest_patch(world, project, monkeypatch):
    hang = [["echo first > a.txt"], ["echo second > a.txt; sleep 600"]]
    play(monkeypatch, [["echo first > a.txt"], [LIMIT]], hang, hang)
    options = {"task": TASK, "verify": CHECK, "max_repairs": 1}
    server = world.serve()

    def start_repairing():
        job_id = server.call("codex_delegate_async", **options)["job_id"]
        await_activity(server, job_id, phase="repairing", current="sleep")
        assert "+first" in (world.jobs / job_id / "changes.patch").read_text()
        until(lambda: b"+second" in world.cic("diff", job_id).stdout)
        return job_id

    limited = server.call("codex_delegate", **options)
    assert limited["headline"].startswith("error (codex_rate_limited); verify failed (exit 1)")
    assert ("+first" in limited["diff"], limited["summary"]) == (True, "done")

    server.call("codex_job_cancel", job_id=(job_id := start_repairing()))
    cancelled = result_of(server, job_id)
    assert cancelled["headline"].startswith("cancelled; verify did not finish; partial patch")
    assert "+second" in cancelled["diff"]

    job_id = start_repairing()
    for pid, command in world.processes().items():
        if "cic serve" in command:
            os.kill(pid, signal.SIGKILL)
    until(lambda: not world.processes())
    assert "+second" in json.loads(world.cic("result", job_id, "--json").stdout)["diff"]


def test_a_run_that_did_nothing_says_so(world):
    _, result = delegate(world, task=script({"say": "I have fixed it."}))

    assert result["headline"] == "no command run and no edit made"


def test_the_dry_run_tries_the_command_for_free(world, model):
    write(world.repo, {"a.txt": "edited\n"})
    broken = world.cic("delegate", "x", "--dry-run", "--verify", "no-such-runner")
    status, working = delegate(world, "--dry-run", "--verify", "cat a.txt; git status -s; touch x")

    assert (broken.returncode, status) == (1, 0)
    assert b"verify failed (exit 127): no-such-runner" in broken.stdout
    assert working["verification"]["output_tail"] == "edited\n M a.txt\n"
    assert (model.requests, (world.repo / "x").exists()) == ([], False)


def test_every_kind_of_run_works_with_a_provider_that_refuses_schemas(world, model):
    model.refuses_schemas = True
    write(world.repo, {"a.txt": "two\n"})
    answer = {"summary": "Fine.", "verdict": "pass", "questions": ["Why?"]}
    said = script({"say": f"I have read it.\n```json\n{json.dumps(answer)}\n```"})

    for arguments in (("consult", said), ("review", "--context", said), ("delegate", said)):
        done = world.cic(*arguments, "--json")
        result = json.loads(done.stdout)
        assert (done.returncode, result["questions"]) == (0, ["Why?"])
        assert result["summary"] == "I have read it.\n\nFine."
        assert "JSON object" in prompts(model.requests[-1])[-1]
    assert len(model.requests) == 5


def test_the_effort_reported_is_the_one_that_was_sent(world, model, in_process_server):
    world.configure_codex('model_reasoning_effort = "high"')
    server = in_process_server()

    for asked in (None, "ultra"):
        meta = server.call("codex_consult", question="q", reasoning_effort=asked)["meta"]
        assert meta["reasoning_effort"] == model.requests[-1]["reasoning"]["effort"]


def test_a_repository_that_has_moved_leaves_the_patch_unverified(world, monkeypatch):
    gate, server = Gate(monkeypatch), world.serve(cwd=world.top)
    task = script({"sh": "echo two > a.txt"}, {"gate": True})
    options = {"task": task, "verify": "false", "workspace_root": str(world.repo)}
    job_id = server.call("codex_delegate_async", **options)["job_id"]
    gate.await_arrival()
    world.repo.rename(world.top / "moved")
    gate.open()
    result = result_of(server, job_id)

    assert result["headline"] == "verify did not finish; 1 file, +1 -1; not applied"


@linux_only
def test_a_dry_run_says_which_hosts_its_command_could_reach(in_process_server):
    server = in_process_server(allow_hosts="registry.invalid")

    def warnings(**more):
        return server.call("codex_delegate_dry_run", task="x", **more)["security_warnings"]

    assert warnings() == []
    assert warnings(verify="true") == ["Commands could reach registry.invalid (ALLOW_HOSTS)."]


def outputs(world, edit, look):
    """What `look` prints in verify, and in the user's tree after the apply."""
    _, result = delegate(world, "--verify", look, task=script({"sh": f"{edit}; : > new"}))
    world.cic("apply", result["meta"]["job_id"])
    users = world.run("sh", "-c", look, check=False).stdout.decode()
    return result["verification"]["output_tail"].split(), users.split()


@mounted_only
@pytest.mark.parametrize(
    ("rule", "files", "edit", "look"),
    [
        ("*.csv", "data/{}.csv", ": > data/load.py", "ls data | wc -l"),
        ("node_modules", "web/node_modules/{}", ": > web/a.js", "ls web web/*/1"),
        ("html/", "docs/html/{}", "touch docs/html/1", "find docs -type d -newer a.txt | wc -l"),
    ],
)
def test_a_large_folder_that_only_holds_ignored_things_is_whole(world, rule, files, edit, look):
    write(world.repo, {files.format(number): "" for number in range(1100)})
    world.commit({".gitignore": rule, "a.txt": "later\n"})
    checks, users = outputs(world, edit, look)

    assert checks == users


@mounted_only
@pytest.mark.parametrize("folder", ["cache", "app/cache"])
def test_a_large_folder_that_ignores_itself_stays_out_of_the_patch(world, folder):
    write(world.repo, large(folder, {".gitignore": "*\n", "mine": ""}))
    checks, users = outputs(world, f": > {folder}/new.o", f"ls {folder}")

    assert (checks, users) == (["many", "mine", "new.o"], ["many", "mine"])


@pytest.mark.parametrize(
    ("rule", "packages", "files"),
    [
        (".tox/", ".tox/py/lib/site-packages", 1),
        pytest.param(".tox/", ".tox/py/lib/site-packages", 1100, marks=mounted_only),
        pytest.param("node_modules", "web/node_modules", 1100, marks=mounted_only),
        ("deps/*", "deps/site-packages", 1),
    ],
)
def test_packages_that_codex_replaced_are_not_mixed_with_the_old(world, rule, packages, files):
    world.commit({".gitignore": rule})
    write(world.repo, {f"{packages}/old/{number}": "" for number in range(files)})
    checks, _ = outputs(world, f"rm -r {packages}; mkdir -p {packages}/new", f"ls {packages}")

    assert checks == ["new"]


def test_a_small_file_beside_a_large_dependency_is_there(world):
    world.commit({".gitignore": "node_modules\n*.log\n"})
    write(world.repo, large("web/node_modules", {}) | {"web/a.log": ""})

    assert outputs(world, "true", "ls web")[0] == ["a.log", "node_modules"]


@linux_only
def test_a_folder_that_the_user_makes_during_the_run_is_not_taken_over(world, project):
    write(world.repo, {"app/deps/a": ""})
    task = script({"sh": "mkdir app/src; : > app/src/a.py; sleep 1.01; : > app/src/a.gen"})
    job = world.cic("delegate", "--background", "--verify", "ls app/src", task).stdout.decode()
    until(lambda: "sleep 1.01 " in world.processes().values())
    (world.repo / "app/src").mkdir()
    result = json.loads(world.cic("watch", "--json", job.strip()).stdout)

    assert result["verification"]["output_tail"] == "a.py\n"
