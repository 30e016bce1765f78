"""The console scripts. Nothing heavy is imported before the front has forked."""

import gc
import sys


def _begin() -> None:
    if sys.platform not in ("linux", "darwin"):
        sys.exit("cic runs on Linux and macOS only. On Windows, use it inside WSL.")
    gc.disable()  # Imports make no garbage, and collecting slows them. `session` turns it on.


def _defer_validators() -> None:
    """The SDK defines hundreds of models and unions, and a session uses a few."""
    import pydantic

    pydantic.BaseModel.model_config["defer_build"] = True
    # Adapters have no public default. Should this name change, start-up is only slower.
    pydantic.TypeAdapter._defer_build = True  # type: ignore[assignment]


def _skip_sdk_exports() -> None:
    """Register two of the SDK's packages without running their `__init__`.

    Those only re-export, and would load its client, HTTP and cryptography: a sixth of start-up.
    """
    from importlib.util import find_spec, module_from_spec

    for name in ("mcp", "mcp.server"):
        spec = find_spec(name)
        assert spec
        sys.modules[name] = module_from_spec(spec)


def serve() -> None:
    _begin()
    from cic.cli.front import fork_front

    front = fork_front()
    _defer_validators()
    _skip_sdk_exports()
    from cic.cli.serve import serve_mcp

    serve_mcp(front)


def main() -> None:
    if sys.argv[1:] == ["serve"]:
        serve()
    _begin()
    from cic.cli.commands import cic

    cic(prog_name="cic")
