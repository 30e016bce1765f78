"""Loads only as much of the MCP SDK as a stdio server uses, which shortens its start-up."""

import sys
from importlib.util import find_spec, module_from_spec
from types import ModuleType

import pydantic

# Their `__init__` only re-exports, and would load the SDK's client and cryptography.
_PACKAGES = ("mcp", "mcp.server")
# The server's class imports these for a method that serves HTTP.
_FOR_HTTP = (
    *(f"starlette.{name}" for name in ("applications", "middleware", "routing")),
    "starlette.middleware.authentication",
    *(f"mcp.server.auth.{name}" for name in ("provider", "routes", "settings")),
    *(f"mcp.server.auth.middleware.{name}" for name in ("auth_context", "bearer_auth")),
    *(f"mcp.server.{name}" for name in ("streamable_http", "streamable_http_manager")),
    "mcp.server.transport_security",
)


class _Unloaded(ModuleType):
    """A module from which any name can be imported, as None."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)


def trim_sdk() -> None:
    """Call it before anything imports the SDK."""
    # The SDK defines hundreds of models and unions, and a session uses a few.
    pydantic.BaseModel.model_config["defer_build"] = True
    # Adapters have no public default. Should this name change, start-up is only slower.
    pydantic.TypeAdapter._defer_build = True  # type: ignore[assignment]
    for name in _PACKAGES:
        spec = find_spec(name)
        assert spec
        sys.modules[name] = module_from_spec(spec)
    sys.modules |= {name: _Unloaded(name) for name in _FOR_HTTP}
