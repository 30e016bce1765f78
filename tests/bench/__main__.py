"""cic against codex-in-claude 0.24.0, as black boxes: `uv run python -m tests.bench [SUITE...]`.

Linux only. Both get the same real codex and the same scripted model.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cic.codex.scripted_model import ScriptedModel
from tests.bench import core, wide
from tests.bench.arena import Arena
from tests.support.driver import Driver
from tests.support.world import World

PEER = "codex-in-claude==0.24.0"
HERE = Path(__file__).parents[2] / ".bench"
SUITES = {suite.__name__: suite for suite in (*core.SUITES, *wide.SUITES)}


def install_peer():
    if not (HERE / "peer").exists():
        subprocess.run(["uv", "venv", "-q", "--python", sys.executable, HERE / "peer"], check=True)
        install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", HERE / "peer"]
        subprocess.run([*install, PEER], check=True)
    return HERE / "peer/bin/codex-in-claude-mcp"


def plugin_first_start():
    """With an empty uv cache, so it downloads. The server runs no codex to list its tools."""
    with tempfile.TemporaryDirectory() as top:
        subprocess.run(["git", "clone", "-q", HERE.parent, f"{top}/copy"], check=True)
        env = os.environ | {"UV_CACHE_DIR": f"{top}/cache", "CLAUDE_PLUGIN_DATA": f"{top}/data"}
        with Driver(["sh", f"{top}/copy/plugin/cic.sh", "serve"], cwd=top, env=env) as server:
            figures = {"ours": server.startup_seconds}
    return "plugin's first start, empty uv cache (host's limit: 30 s)", "s", figures, None


def leave_the_network():
    """Start again with only loopback."""
    os.environ["CIC_BENCH_INSIDE"] = "1"
    offline = HERE.with_name(".ci") / "offline"
    os.execv(offline, [offline, sys.executable, "-m", "tests.bench", *sys.argv[1:]])


def row(name, unit, figures, target):
    def cell(who):
        return f"{figures[who]:.3g} {unit}" if who in figures else ""

    ratio = figures["ours"] / figures["peer"] if "peer" in figures else None
    verdict = f"{target} {'met' if ratio <= target else '**missed**'}" if target else ""
    cells = [name, *map(cell, ("ours", "cli", "peer", "floor")), f"{ratio:.2f}" if ratio else ""]
    return f"| {' | '.join([*cells, verdict])} |"


def main():
    chosen = [SUITES[name] for name in sys.argv[1:] or SUITES]
    peer = install_peer()
    if "CIC_BENCH_INSIDE" not in os.environ:
        print("| measure | cic (MCP) | `cic` command | 0.24.0 | floor | ratio | target |")
        print("|---" * 7 + "|", flush=True)
        if not sys.argv[1:]:
            print(row(*plugin_first_start()), flush=True)
        leave_the_network()
    # Not under /tmp, where codex skips work that it does for a real user.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top, ScriptedModel() as model:
        world = World(Path(top), model)
        arena = Arena(world, peer)
        try:
            for suite in chosen:
                for measure in suite(arena):
                    print(row(*measure), flush=True)
                model.requests.clear()
        finally:
            world.close()


main()
