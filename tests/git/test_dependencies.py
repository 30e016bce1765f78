import json
import os
from pathlib import Path

import pytest

from cic.scratch.variables import scratch_variables
from tests.support.trees import texts
from tests.support.world import write

POINTER = "lib/python3.12/site-packages/demo.pth"


def test_a_linked_environment_and_its_scripts_point_at_the_copy(world, bench):
    outside = world.top / "environments/demo"
    script = f"#!{outside}/bin/python\nimport demo\n"
    write(outside, {"pyvenv.cfg": "", POINTER: f"{world.repo}/src\n", "bin/demo": script})
    (world.repo / ".venv").symlink_to(outside)
    run = bench.delegate()

    tree = run.sandbox.root
    assert run.seen[f".venv/{POINTER}"][1].decode() == f"{tree}/src\n"
    assert f"{tree}/.venv/bin/python" in run.seen[".venv/bin/demo"][1].decode()
    assert (run.result.patch, run.left_out, run.uncarried) == (None, {}, {})


def test_an_active_environment_outside_the_repository_is_outranked(world, bench):
    world.commit({"src/demo.py": ""})
    write(world.top, {f"active/{POINTER}": f"{world.repo}/src\n"})
    run = bench.delegate(env={"PATH": f"{world.top}/active/bin:{world.env['PATH']}"})

    assert run.sandbox.variables["PYTHONPATH"] == f"{run.sandbox.root}/src"


@pytest.mark.parametrize("home", ["{name}", ".pnpm/{name}@1/node_modules/{name}"])
def test_a_package_that_imports_a_workspace_package_gets_the_edited_one(world, bench, home):
    world.commit({".gitignore": "node_modules/\n", "lib/index.js": "module.exports = 'old'"})
    modules = world.repo / "node_modules"

    def link(place, aim):
        place.parent.mkdir(parents=True, exist_ok=True)
        if not place.exists():
            place.symlink_to(os.path.relpath(aim, place.parent))

    places = {"lib": world.repo / "lib"}
    for name, need in {"plugin": "lib", "preset": "plugin", "other": "fs"}.items():
        place = places[name] = modules / home.format(name=name)
        manifest = json.dumps({"peerDependencies": {need: "*"}})
        write(place, {"package.json": manifest, "index.js": f"module.exports = require('{need}')"})
        if need in places:
            link(place.parent / need, places[need])
    link(world.repo / "app/node_modules/preset", places["preset"])
    write(world.repo, {"app/package.json": "{}"})
    for name in ("lib", "other"):
        link(modules / name, places[name])
    run = bench.delegate(
        """echo 'module.exports = "new"' > lib/index.js; cd app; node -p "require('preset')"
        node -p "require.resolve('other')" """
    )

    assert run.output.decode().split() == ["new", f"{places['other']}/index.js"]
    assert (run.result.patch.files, run.uncarried) == (["lib/index.js"], {})


def test_more_paths_are_lent_by_name_and_files_written_among_them_are_saved(world, bench):
    world.commit({".gitignore": "out/\n*.db\nnode_modules/\n"})
    write(world.repo, {"out/gen/g": "g", "out/other": "", "t.db": "t", "new/node_modules/m": "m"})
    write(world.repo, {"new/package.json": "{}"})
    run = bench.delegate(
        "cat out/gen/g t.db new/node_modules/m; test -e out/other; echo mine > out/gen/mine",
        dependency_dirs="out/gen,t.db",
    )

    assert run.output == b"gtm"
    assert texts(run.folder.path / "files") == {"out/gen/mine": "mine\n"}


def test_only_the_start_of_a_path_is_repointed(tmp_path):
    (tmp_path / "app").mkdir()
    variables = scratch_variables({"PYTHONPATH": "/app/app"}, Path("/app"), tmp_path, tmp_path)

    assert variables["PYTHONPATH"] == f"{tmp_path}/app"
