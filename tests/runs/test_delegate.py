import hashlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from cic.codex.scripted_model import script
from tests.support.trees import contents, everything, texts
from tests.support.world import until, write

TOKEN = "ghp_" + "a1B2c3" * 6


def test_awkward_edits_come_back_exactly_and_the_preview_cannot_be_applied(
    world, in_process_server
):
    world.commit({"sub/crlf": "a\r\n", "latin": b"\xe9\n", "old": "o\n", "gone": "g", "bin": "\0"})
    write(world.repo, {"bin": b"\0dirty", "untracked": "u\n"})
    edits = rf"""printf 'b\r\n' >> crlf; cd ..; printf '\350' >> latin; git mv old 'new name'
        git commit -qam mine; printf '\0\377' >> bin; rm gone; chmod +x a.txt; ln -s a.txt link
        echo 'token = "{TOKEN}"' > code.py; seq 50000 > zz; echo v >> untracked; : > empty"""
    expected = shutil.copytree(world.repo, world.top / "expected")
    world.run("sh", "-ec", edits, cwd=expected / "sub")
    before = everything(world.repo)
    result = in_process_server(cwd=world.repo / "sub").call(
        "codex_delegate", task=script({"sh": edits})
    )

    patch, file = result["patch"], Path(result["patch"]["path"])
    assert everything(world.repo) == before
    assert (patch["partial"], patch["applies_cleanly"]) == (False, True)
    assert hashlib.sha256(file.read_bytes()).hexdigest() == patch["sha256"]
    assert file.stat().st_mode & 0o777 == 0o600
    assert TOKEN not in str(result)
    assert (patch["diff_is_exact"], result["meta"]["truncated"]) == (False, True)
    assert result["not_in_patch"] == []
    assert world.run("git", "apply", stdin=result["diff"].encode(), check=False).returncode
    world.run("sh", "-c", patch["apply_command"], cwd=world.repo / "sub")
    assert contents(world.repo) == contents(expected)
    assert os.listdir(world.top / "tmp") == []


def test_verify_is_true_sandboxed_and_out_of_the_patch(world, in_process_server):
    verify = f"cat a.txt; pwd; echo junk | tee a.txt junk {world.repo}/escaped; exit 7"
    task = script({"sh": "echo two > a.txt"})
    result = in_process_server().call("codex_delegate", task=task, verify=verify)

    assert result["verification"]["exit_code"] == 7
    assert f"two\n{world.repo}\n" in result["verification"]["output_tail"]
    assert result["patch"]["diff_is_exact"]
    world.run("git", "apply", stdin=result["diff"].encode())
    assert texts(world.repo) == {"a.txt": "two\n"}


def test_a_usage_limit_keeps_the_edits_through_a_consume(world, in_process_server):
    limit = {"http": 429, "body": {"error": {"type": "usage_limit_reached"}}}
    server = in_process_server(allow_apply=1)
    result = server.call("codex_delegate", task=script({"sh": "echo two > a.txt"}, limit))
    job_id = result["meta"]["job_id"]

    assert (result["error"]["code"], result["patch"]["partial"]) == ("codex_rate_limited", True)
    assert server.call("codex_job_consume_result", job_id=job_id)["patch"]["applies_cleanly"]
    assert texts(world.repo) == {"a.txt": "one\n"}
    assert server.call("codex_apply", job_id=job_id)["files"] == ["a.txt"]
    assert texts(world.repo) == {"a.txt": "two\n"}


def test_a_cancelled_run_keeps_its_edits_and_continues_after_a_restart(
    world, in_process_server, model
):
    world.commit({"sub/s": "s\n"})
    server = in_process_server(cwd=world.repo / "sub")
    task = "The first task. " + script({"sh": "echo 1 > first; sleep 100"})
    job_id = server.call("codex_delegate_async", task=task)["job_id"]
    until(lambda: [path for path in world.trees.glob("*/tree/sub/first") if path.read_text()])
    busy = server.call("codex_consult", question="Well?", follow_up=job_id)
    server.call("codex_job_cancel", job_id=job_id)
    stopped = server.call("codex_job_result", job_id=job_id)

    assert busy["error"]["code"] in ("thread_busy", "job_running")
    assert (stopped["patch"]["files"], stopped["patch"]["partial"]) == (["sub/first"], True)
    assert not stopped.get("not_in_patch")
    server.close()
    model.requests.clear()
    server = in_process_server(cwd=world.repo / "sub")
    asked = server.call("codex_consult", question=script({"sh": "touch no"}), follow_up=job_id)
    assert model.was_sent("The first task.")
    assert not any("no" in files for _, _, files in os.walk(world.top))  # Trees are being swept.

    task = script({"sh": "cp first second"})
    revised = server.call("codex_delegate", task=task, follow_up=asked["meta"]["job_id"])
    assert revised["patch"]["files"] == ["sub/first", "sub/second"]
    assert revised["meta"]["session_id"] == stopped["meta"]["session_id"]
    assert revised["meta"]["usage"]["total_tokens"] == 220


def test_a_deadline_keeps_the_patch_whether_it_stops_codex_or_verify(in_process_server):
    server = in_process_server()
    slow = script({"sh": "echo 1 > first; sleep 100"})
    job_id = server.call("codex_delegate_async", task=slow, timeout_seconds=10)["job_id"]
    task = script({"sh": "echo two > a.txt"})
    result = server.call("codex_delegate", task=task, verify="sleep 100", timeout_seconds=10)
    stopped = server.call("codex_job_result", job_id=job_id, wait_seconds=60)
    resumed = server.call("codex_delegate", task=script({"sh": "cp first 2"}), follow_up=job_id)

    assert (stopped["error"]["code"], stopped["patch"]["partial"]) == ("job_timeout", True)
    assert resumed["patch"]["files"] == ["2", "first"]
    assert (result["patch"]["files"], result["patch"]["partial"]) == (["a.txt"], False)
    assert result["verification"].get("exit_code") is None


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_a_uv_project_imports_the_edited_copy(world, in_process_server):
    project = (
        '[project]\nname = "demo"\nversion = "1"\n[project.scripts]\ndemo = "demo:main"\n'
        '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    )
    source = "def main():\n    print('old')\n"
    world.commit({"pyproject.toml": project, "src/demo/__init__.py": source})
    world.run("uv", "sync", "--offline", "--python", os.path.realpath(sys.executable))
    before = everything(world.repo)
    result = in_process_server().call(
        "codex_delegate",
        task=script({"sh": "sed -i.bak s/old/new/ src/demo/__init__.py; rm src/demo/*.bak"}),
        verify=".venv/bin/python -c 'import demo; demo.main()' && .venv/bin/demo && uv run demo",
    )

    assert result["verification"]["output_tail"].split()[-3:] == ["new"] * 3
    assert result["patch"]["files"] == ["src/demo/__init__.py"]
    assert (result["left_out"], result["not_in_patch"]) == ([], [])
    assert everything(world.repo) == before


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_an_npm_workspace_imports_the_edited_copy(world, in_process_server):
    files = {
        ".gitignore": "node_modules/\n",
        "package.json": '{"workspaces": ["packages/*"]}',
        "packages/lib/package.json": '{"name": "@demo/lib", "bin": {"say": "say.js"}}',
        "packages/lib/index.js": "module.exports = 'old'",
        "packages/lib/say.js": "#!/usr/bin/env node\nconsole.log(require('./index.js'))",
    }
    world.commit(files)
    world.run("npm", "install", "--offline", "--no-audit", "--no-update-notifier")
    write(world.repo, {"node_modules/third/index.js": "module.exports = 'third'"})
    before = everything(world.repo)
    edit = "echo \"module.exports = 'new'\" > packages/lib/index.js"
    edit += "; echo >> node_modules/third/index.js"
    verify = "node -p \"require('@demo/lib') + require('third')\" && node_modules/.bin/say"
    result = in_process_server().call("codex_delegate", task=script({"sh": edit}), verify=verify)

    assert result["verification"]["output_tail"].split()[-2:] == ["newthird", "new"]
    assert result["patch"]["files"] == ["packages/lib/index.js"]
    assert everything(world.repo) == before
