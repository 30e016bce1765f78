"""Which variables reach codex, and which of those reach the commands that it runs."""

import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

# The host's, our launcher's and our own. Everything else passes, because a custom provider
# may take its key from a variable of any name.
_WITHHELD = ("ANTHROPIC_", "CLAUDE", "CODEX_IN_CLAUDE_", "GIT_", "UV_", "MCP_")

FOR_COMMANDS = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TERM", "TZ", "LANG", "LC_*"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CC", "CXX", "SDKROOT", "DEVELOPER_DIR", "JAVA_HOME", "ANDROID_HOME", "DOTNET_ROOT"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "NVM_DIR", "VOLTA_HOME"),
    *("GOPATH", "GOROOT", "GOMODCACHE", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"),
    *("GEM_HOME", "GEM_PATH", "RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR"),
)


def codex_home() -> Path:
    return Path(os.path.realpath(os.path.expanduser(os.environ.get("CODEX_HOME") or "~/.codex")))


def codex_environment(pass_env: Sequence[str]) -> dict[str, str]:
    def passes(name: str) -> bool:
        is_asked_for = any(fnmatchcase(name.upper(), pattern.upper()) for pattern in pass_env)
        return is_asked_for or not (name.startswith(_WITHHELD) or name == "UV")

    env = {name: value for name, value in os.environ.items() if passes(name)}
    if "CODEX_HOME" in env:
        env["CODEX_HOME"] = str(codex_home())
    if sys.prefix != sys.base_prefix:
        # `uv run` activated our own environment; left so, a `uv sync` would aim at it.
        own = os.path.realpath(sys.prefix)
        if os.path.realpath(env.get("VIRTUAL_ENV", os.sep)) == own:
            del env["VIRTUAL_ENV"]
        folders = env.get("PATH", os.defpath).split(os.pathsep)
        env["PATH"] = os.pathsep.join(f for f in folders if os.path.realpath(f) != f"{own}/bin")
    return env
