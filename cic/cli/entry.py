"""The console scripts. Nothing heavy is imported before the front has forked."""

import gc
import sys


def _begin() -> None:
    if sys.platform not in ("linux", "darwin"):
        sys.exit("cic runs on Linux and macOS only. On Windows, use it inside WSL.")
    gc.disable()  # Imports make no garbage, and collecting slows them. `session` turns it on.


def serve() -> None:
    _begin()
    from cic.cli.front import fork_front

    front = fork_front()
    from cic.cli.sdk_imports import trim_sdk

    trim_sdk()
    from cic.cli.serve import serve_mcp

    serve_mcp(front)


def main() -> None:
    if sys.argv[1:] == ["serve"]:
        serve()
    _begin()
    from cic.cli.commands import cic

    cic(prog_name="cic")
