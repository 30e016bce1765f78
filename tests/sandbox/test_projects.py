"""One download-free project of each kind in the zoo: it passes as it is, and fails when broken."""

import shutil
import time
from functools import partial

import pytest

from cic.scratch import ignored
from tests.support.permissive import ask, output
from tests.support.sandboxes import PYTHON, large, linux_only, mounted_only, paused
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
@pytest.mark.parametrize("more", [{}, large("work", {})], ids=["small", "large"])
def test_a_configured_build_folder_starts_warm_and_rebuilds_what_changed(
    world, in_process_server, more
):
    source = 'int main() { return "good"[0] != 103; }\n'
    world.commit({".gitignore": "work\n", "main.c": source})
    rule = f"app: {world.repo}/main.c\n\tcc -o app $< && echo compiled-now\n"
    write(world.repo, {"work/Makefile": rule, **more})
    server, command = in_process_server(), "make -sC work && work/app"
    assert_agrees(world, server, command, "main.c", in_plain=False)

    if MODE == "mounted":
        assert ask(server, "codex_delegate", verify=command)["verification"]["output_tail"] == ""


@mounted_only
def test_output_that_the_user_builds_meanwhile_does_not_pass_for_the_edit(
    world, in_process_server, model
):
    world.commit({".gitignore": "work\n", "source": "good\n"})
    write(world.repo, large("work", {"out": "good\n"}))

    class Building(list):
        def append(self, request):
            time.sleep(0.02)
            (world.repo / "work/out").touch()
            super().append(request)

    model.requests = Building()
    check = "if [ source -nt work/out ]; then cp source work/out; fi; grep good work/out"
    result = ask(in_process_server(), "codex_delegate", "echo evil > source", verify=check)

    assert result["verification"]["exit_code"] == 1


@pytest.mark.parametrize("whose", ["codex", "codex, after a build", "user"])
@pytest.mark.parametrize(
    "files",
    [{"work/out": ""}, large("work", {}), {"work/out": "", "work/.gitkeep": ""}],
    ids=["small", "large", "with a tracked file"],
)
def test_a_folder_that_is_a_make_target_is_stale_after_an_edit(
    world, in_process_server, files, whose
):
    rules = "test: work\n\tgrep good work/out\nwork: source\n\tcp source work/out; touch work\n"
    ignore = "work/*\n!.gitkeep\n" if "work/.gitkeep" in files else "work\n"
    world.commit({".gitignore": ignore, "source": "good\n", "Makefile": rules, **files})
    world.run("make", "-B")
    edit = "sleep 0.02; echo evil > source"
    if whose == "user":
        world.run("sh", "-c", edit)
    steps = {"codex": edit, "codex, after a build": f"make -B; {edit}", "user": "true"}
    result = ask(in_process_server(), "codex_delegate", steps[whose], verify="make")

    assert result["verification"]["exit_code"] == 2


@pytest.mark.parametrize("generated", ["a.c", "z.c"])
@pytest.mark.parametrize("by", ["codex", "user"])
def test_a_tracked_file_that_was_generated_before_the_edit_is_stale(
    world, in_process_server, by, generated
):
    rules = f"test: {generated}\n\tgrep good $<\n{generated}: grammar\n\tcp $< $@\n"
    world.commit({"Makefile": rules, "grammar": "good\n", generated: "good\n"})
    server, edit = in_process_server(), "sleep 0.02; echo evil > grammar"
    if by == "codex":
        edit = f"echo good too > grammar; make -B; {edit}"
    meanwhile = partial(world.run, "make", "-B" if by == "user" else "-n")
    result = paused(world, server, "codex_delegate", edit, meanwhile, verify="make")

    assert result["verification"]["exit_code"] == 2


@pytest.mark.parametrize("generated", ["a.c", "z.c"])
@pytest.mark.parametrize("last", ["grammar", "generated"])
def test_a_follow_up_and_an_apply_keep_the_order_of_the_edits(
    world, in_process_server, generated, last
):
    rules = f"test: {generated}\n\tgrep good $<\n{generated}: grammar\n\tcp $< $@\n"
    world.commit({"Makefile": rules, "grammar": "good\n", generated: "good\n"})
    edits = ["echo evil > grammar", "sleep 0.02", f"echo good too > {generated}"]
    server = in_process_server(allow_apply=1)
    first = ask(server, "codex_delegate", "; ".join(edits[:: -1 if last == "grammar" else 1]))
    job = first["meta"]["job_id"]
    second = ask(server, "codex_delegate", "echo two > a.txt", verify="make", follow_up=job)
    server.call("codex_apply", job_id=second["meta"]["job_id"])

    statuses = second["verification"]["exit_code"], world.run("make", check=False).returncode
    assert statuses == ((2, 2) if last == "grammar" else (0, 0))


@pytest.mark.parametrize("source", ["config.h", "clone/config.h"])
def test_no_pass_rests_on_an_edit_that_the_patch_lacks(world, in_process_server, source):
    rules = f"test: work/out\n\tgrep good $<\nwork/out: {source}\n\tcp $< $@\n"
    world.commit({".gitignore": "work\n/config.h\n", "Makefile": rules})
    world.git("init", "-q", "clone")
    write(world.repo, {source: "evil\n", "work/out": "evil\n"})
    edit = f"echo good > {source}; make -B; echo two > a.txt"
    result = ask(in_process_server(), "codex_delegate", edit, verify="make")

    assert result["verification"]["exit_code"] == 2


def test_the_users_stale_object_file_is_rebuilt_though_codex_rebuilt_its_own(
    world, in_process_server
):
    rules = "test: work/app\n\tgrep good $<\nwork/app: b.o\n\tcp $< $@\nb.o: b.c\n\tcp $< $@\n"
    world.commit({".gitignore": "work\n*.o\n", "Makefile": rules, "b.c": "good\n"})
    world.run("sh", "-c", "mkdir work; make; sleep 0.02; echo evil > b.c")
    result = ask(in_process_server(), "codex_delegate", "make; echo two > a.txt", verify="make")

    assert result["verification"]["exit_code"] == 2


@mounted_only
def test_packages_are_not_installed_again_because_codex_wrote_among_them(world, in_process_server):
    rules = "node_modules: package.json\n\tfalse\n"
    world.commit({".gitignore": "node_modules\n", "Makefile": rules, "package.json": "{}"})
    write(world.repo, {"node_modules/p/index.js": ""})
    result = ask(in_process_server(), "codex_delegate", ": > node_modules/.cache", verify="make")

    assert result["verification"]["passed"]


def test_stale_output_that_codex_deleted_is_there_for_verify(world, in_process_server):
    world.commit({".gitignore": "dist\n"})
    write(world.repo, {"dist/stale": "", "dist/other": ""})
    result = ask(in_process_server(), "codex_delegate", "rm dist/stale", verify="ls dist")

    assert result["verification"]["output_tail"] == "other\nstale\n"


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


@mounted_only
@pytest.mark.parametrize(
    ("folder", "files"),
    [("packages/ui/dist", large(".", {})), ("target", {"blob": bytes(33 * 2**20)})],
    ids=["many files", "many bytes"],
)
def test_a_build_can_remove_its_large_output_and_make_it_again(
    world, in_process_server, folder, files
):
    world.commit({".gitignore": "dist/\ntarget/\n", "source": "good\n", "packages/ui/a": ""})
    write(world.repo / folder, files | {"out": "good\n", ".env": "SECRET=1\n"})
    server = in_process_server()
    check = f"cat {folder}/out && test ! -e {folder}/.env && rm -r {folder} && mkdir {folder}"
    result = ask(server, "codex_delegate", verify=check)["verification"]

    assert (result["exit_code"], result["output_tail"]) == (0, "good\n")
    assert all((world.repo / folder / name).exists() for name in files)


@mounted_only
@pytest.mark.parametrize(("name", "mode"), [("app", 0o755), ("libapp.a", 0o644)])
def test_a_build_can_replace_a_large_file_that_it_made(world, in_process_server, name, mode):
    world.commit({".gitignore": f"{name}\n"})
    write(world.repo, {name: bytes(33 * 2**20)})
    (world.repo / name).chmod(mode)
    result = ask(in_process_server(), "codex_delegate", verify=f"test -s {name} && rm {name}")

    assert result["verification"]["passed"]


@mounted_only
def test_a_large_file_leaves_the_room_to_output_folders(world, in_process_server, monkeypatch):
    monkeypatch.setattr(ignored, "_OUTPUT_BYTES", 40 * 2**20)
    world.commit({".gitignore": "dist\n*.zip\n"})
    write(world.repo, dict.fromkeys(("data.zip", "dist/app"), bytes(33 * 2**20)))

    assert ask(in_process_server(), "codex_delegate", verify="rm -r dist")["verification"]["passed"]


@mounted_only
def test_output_past_the_room_for_it_is_copy_on_write(world, in_process_server, monkeypatch):
    monkeypatch.setattr(ignored, "_OUTPUT_FILES", 2000)
    world.commit({".gitignore": "dist/\n", "a/source": "", "b/source": ""})
    write(world.repo, large("a/dist", {"out": "a"}) | large("b/dist", {"out": "b"}))
    check = "cat a/dist/out b/dist/out && rm -r a/dist && echo ! && rm -r b/dist 2>/dev/null"
    result = ask(in_process_server(), "codex_delegate", verify=check)["verification"]

    assert (result["exit_code"], result["output_tail"]) == (1, "ab!\n")


@mounted_only
@pytest.mark.parametrize("tool", ["codex_delegate", "codex_consult"])
def test_a_tool_can_replace_its_cache_among_the_packages(world, in_process_server, model, tool):
    world.commit({".gitignore": "node_modules/\n"})
    write(world.repo, large("node_modules", {".vite/deps/a": "warm"}))
    rename = "node -e \"fs.renameSync('deps', 'old')\""
    command = f"cd node_modules/.vite && {rename} && echo $(cat old/a)-$(ls)"
    result = ask(in_process_server(), tool, command)

    assert "warm-old" in output(model)
    assert result["ok"]
    assert (world.repo / "node_modules/.vite/deps/a").exists()


@linux_only
def test_environments_in_a_tools_own_folder_are_readable_and_its_other_data_is_not(
    world, in_process_server
):
    files = {"tool/venvs/app-1/pyvenv.cfg": "environment\n", "tool/history": "private\n"}
    files |= {"cloud/envs/production/settings": "private\n"}
    write(data := world.home / ".local/share", files)
    # An environment that the request names by path would be readable for that reason.
    check = f"cd {data} && cat {' '.join(files)}"

    assert shown_to_commands(world, in_process_server(), check) == "environment\n"


def shown_to_commands(world, server, check):
    plan = server.call("codex_delegate_dry_run", task="x", verify=f"({check}) 2>/dev/null")
    return plan["verification"]["output_tail"].replace(str(world.home), "HOME")


@linux_only
@pytest.mark.parametrize("place", ["gems", ".bundle", ".bundle/gems"])
def test_packages_are_found_where_a_tools_config_puts_them_and_its_tokens_are_not(
    world, in_process_server, place
):
    config = f'---\r\nBUNDLE_GEMS__EXAMPLE__COM: "me:token"\r\nBUNDLE_PATH: "~/{place}" # token\r\n'
    write(world.home, {".bundle/config": config, f"{place}/ruby/gem": "installed\n"})
    check = f"cat ~/.bundle/config {world.home}/.bundle/config ~/{place}/ruby/gem"

    shown = shown_to_commands(world, in_process_server(), check)
    assert shown == f'BUNDLE_PATH: "~/{place}"\ninstalled\n'


@mounted_only
def test_a_shared_build_folder_is_warm_and_writable_and_stays_as_it_was(world, in_process_server):
    shared = world.home / "builds"
    config = f'[build]\ntarget-dir = "{shared}"\n'
    write(world.home, {".cargo/config.toml": config, "builds/debug/app": "old\n"})
    check = f"echo new >> {shared}/debug/app; cat {shared}/debug/app"

    assert shown_to_commands(world, in_process_server(), check) == "old\nnew\n"
    assert (shared / "debug/app").read_text() == "old\n"


@linux_only
def test_a_setting_keeps_its_section_and_opens_no_project(world, in_process_server):
    config = f"[other]\npath = 'token'\n[virtualenvs]\npath = '{world.home}/code'\n"
    files = {"code/other/.git/HEAD": "", "code/other/source": "private\n"}
    write(world.home, files | {".config/pypoetry/config.toml": config})
    check = f"cat ~/.config/pypoetry/config.toml {world.home}/code/other/source"

    shown = shown_to_commands(world, in_process_server(), check)
    assert shown == "[virtualenvs]\npath = 'HOME/code'\n"


@linux_only
def test_a_denied_config_gives_no_settings(world, in_process_server):
    write(world.home, {".bundle/config": "BUNDLE_WITHOUT: private\n"})
    server = in_process_server(deny_read="~/.bundle")

    assert shown_to_commands(world, server, "cat ~/.bundle/config; echo none") == "none\n"


@linux_only
def test_tools_that_record_their_stores_path_are_given_the_users(world, in_process_server):
    write(world.home, {".local/share/pnpm/store/a": "", ".nuget/packages/a": ""})
    check = "cat ~/.config/pnpm/rc; echo $NUGET_PACKAGES"

    shown = shown_to_commands(world, in_process_server(), check)
    assert shown == "store-dir=HOME/.local/share/pnpm/store\nHOME/.nuget/packages/\n"
