"""One download-free project of each kind in the zoo: it passes as it is, and fails when broken."""

import shutil
import time

import pytest

from tests.support.permissive import ask
from tests.support.sandboxes import PYTHON, large, linux_only, mounted_only
from tests.support.world import MODE, write

SERVER = """
const server = require('http').createServer((_, r) => r.end(require('lib'))).listen(0, async () => {
  require('fs').mkdirSync('node_modules/.vite-temp', {recursive: true})
  const child = require('child_process').execSync('echo child').toString()
  const body = await (await fetch(`http://127.0.0.1:${server.address().port}`)).text()
  process.exit(body + child === 'goodchild\\n' ? 0 : 1)
})
"""


def assert_agrees(world, server, command, file, *, in_plain=True):
    """Without `in_plain`, that mode may fail on the intact code too."""
    world.run("bash", "-c", command)
    intact = ask(server, "codex_delegate", verify=command)["verification"]
    edit = f"sed s/good/evil/ {file} > edited && mv edited {file}"
    broken = ask(server, "codex_delegate", edit, verify=command)

    if MODE == "mounted" or in_plain:
        assert intact["exit_code"] == 0, intact
    assert (broken["patch"]["files"], bool(broken["verification"]["exit_code"])) == ([file], True)
    world.run("bash", "-c", command)


@pytest.mark.parametrize(
    "place", ["repo/.venv", "elsewhere/env", "home/.virtualenvs/env", "active"]
)
def test_python_with_an_editable_install_and_a_generated_file(world, in_process_server, place):
    world.commit({".gitignore": ".venv\n_version.py\n__pycache__\n", "src/lib.py": "v = 'good'\n"})
    write(world.repo, {"src/_version.py": ""})
    environment = world.top / place
    world.run(PYTHON, "-m", "venv", "--without-pip", environment)
    write(next(environment.glob("lib/*/site-packages")), {"lib.pth": f"{world.repo}/src\n"})
    if place == "active":
        world.env["PATH"] = f"{environment}/bin:{world.env['PATH']}"
    python = {"active": "python", "repo/.venv": ".venv/bin/python"}.get(
        place, f"{environment}/bin/python"
    )
    command = f"{python} -c \"import lib, _version; assert lib.v == 'go' + 'od'\""

    assert_agrees(
        world,
        in_process_server(),
        command,
        "src/lib.py",
        in_plain=place in ("active", "repo/.venv"),
    )


@linux_only
def test_a_node_workspace_that_serves_itself_and_writes_among_its_packages(
    world, in_process_server
):
    files = {"packages/lib/index.js": "module.exports = 'good'\n", "test.js": SERVER}
    world.commit(files | {".gitignore": "node_modules\n"})
    write(world.repo, large("node_modules", {}))
    (world.repo / "node_modules/lib").symlink_to("../packages/lib")

    assert_agrees(world, in_process_server(), "node test.js", "packages/lib/index.js")


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("make")), reason="needs cc and make")
@pytest.mark.parametrize("more", [{}, large("build", {})], ids=["small", "large"])
def test_a_configured_build_folder_starts_warm_and_rebuilds_what_changed(
    world, in_process_server, more
):
    source = 'int main() { return "good"[0] != 103; }\n'
    world.commit({".gitignore": "build\n", "main.c": source})
    rule = f"app: {world.repo}/main.c\n\tcc -o app $< && echo compiled-now\n"
    write(world.repo, {"build/Makefile": rule, **more})
    server, command = in_process_server(), "make -sC build && build/app"
    assert_agrees(world, server, command, "main.c", in_plain=False)

    if MODE == "mounted":
        assert ask(server, "codex_delegate", verify=command)["verification"]["output_tail"] == ""


@mounted_only
def test_output_that_the_user_builds_meanwhile_does_not_pass_for_the_edit(
    world, in_process_server, model
):
    world.commit({".gitignore": "build\n", "source": "good\n"})
    write(world.repo, large("build", {"out": "good\n"}))

    class Building(list):
        def append(self, request):
            time.sleep(0.02)
            (world.repo / "build/out").touch()
            super().append(request)

    model.requests = Building()
    check = "if [ source -nt build/out ]; then cp source build/out; fi; grep good build/out"
    result = ask(in_process_server(), "codex_delegate", "echo evil > source", verify=check)

    assert result["verification"]["exit_code"] == 1


@linux_only
def test_a_toolchain_in_the_home_folder_with_a_cache_that_it_writes(world, in_process_server):
    """As Go, cargo and Maven: a linked program, its library, and a cache by its real path."""
    program = f"""#!/bin/sh
        . "$(dirname "$(readlink -f "$0")")/../lib/runtime" && mkdir -p ~/.local/state/tool &&
        touch {world.home}/.m2/repository/lock && grep -f ~/.m2/repository/dependency source"""
    files = {
        "sdk/1/bin/tool": program,
        "sdk/1/lib/runtime": "",
        ".m2/repository/dependency": "good",
    }
    write(world.home, files | {".local/bin/other": ""})
    (world.home / "sdk/1/bin/tool").chmod(0o755)
    (world.home / ".local/bin/tool").symlink_to(world.home / "sdk/1/bin/tool")
    world.env["PATH"] += f":{world.home}/.local/bin"
    world.commit({"source": "good\n"})

    assert_agrees(world, in_process_server(), "tool", "source", in_plain=False)


def test_a_python_installed_inside_a_checkout_is_readable_whole(world, in_process_server):
    manager = world.top / "pyenv"
    python = "versions/3/bin/python3"
    files = {python: '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")"/../lib/*/os.py\n'}
    write(manager, files | {"versions/3/lib/python3.11/os.py": "its own library", ".git/HEAD": ""})
    (manager / python).chmod(0o755)
    write(world.repo, {".venv/pyvenv.cfg": "", ".venv/.gitignore": "*", ".venv/bin/activate": ""})
    (world.repo / ".venv/bin/python").symlink_to(manager / python)
    plan = in_process_server().call("codex_delegate_dry_run", task="x", verify=".venv/bin/python")

    assert plan["verification"]["output_tail"] == "its own library"


def test_what_a_build_keeps_beside_its_packages_can_be_rewritten(world, in_process_server):
    world.commit({".gitignore": "node_modules/\n__pycache__/\n"})
    write(world.repo, {"node_modules/.tmp/app.tsbuildinfo": "old", "__pycache__/a.pyc": "path"})
    # Bytecode holds the project's path, which is the copy's only where it is mounted.
    check = "mkdir -p node_modules/.tmp && echo new > node_modules/.tmp/app.tsbuildinfo && ls"
    plan = in_process_server().call("codex_delegate_dry_run", task="x", verify=check)

    assert plan["verification"]["passed"]
    assert ("__pycache__" in plan["verification"]["output_tail"]) == (MODE == "mounted")
    assert (world.repo / "node_modules/.tmp/app.tsbuildinfo").read_text() == "old"
