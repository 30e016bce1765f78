"""Imports run one way."""

import ast
import subprocess
import sys
from pathlib import Path

import cic

# Top to bottom. Names on one level do not import each other.
LEVELS = [
    {"__main__"},
    {"cli"},
    {"selftest", "server"},
    {"tools"},
    {"actors"},
    {"runs"},
    {"jobs"},
    {"sandbox"},
    {"scratch"},
    {"codex", "git"},
    {"store", "logs"},
    {"config", "project_file"},
    {"contract"},
    {"base", "secrets"},
    {"__init__"},
]
DEPTH = {name: depth for depth, names in enumerate(LEVELS) for name in names}
PACKAGE = Path(cic.__file__).parent


def imports():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, layer, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path, layer, node.module.split(".")


def test_no_module_imports_upward_or_sideways():
    wrong = []
    for path, layer, (top, *rest) in imports():
        target = rest[0] if rest else "__init__"
        if top == "cic" and target != layer and DEPTH[target] <= DEPTH[layer]:
            wrong.append(f"{path.name} imports {target}")
    assert not wrong


def test_front_end_libraries_stay_in_their_layer():
    users = {"mcp": set(), "mcp_types": set(), "click": set(), "rich": set()}
    for _, layer, (top, *_) in imports():
        users.get(top, set()).add(layer)
    assert users == {"mcp": {"server"}, "mcp_types": {"server"}, "click": {"cli"}, "rich": {"cli"}}


def test_each_entry_point_loads_only_what_it_needs():
    def heavy(modules):
        check = (
            f"import sys, {modules}; print(*{{'trio', 'mcp', 'rich', 'click'}} & {{*sys.modules}})"
        )
        return set(subprocess.check_output([sys.executable, "-c", check], text=True).split())

    assert heavy("cic.cli.entry, cic.cli.front") == set()
    assert heavy("cic.cli.commands") == {"click"}
    assert heavy("cic.cli.invoke") == {"trio"}
