"""Which variables reach codex, and which of those reach the commands that it runs."""

import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

# The host's, our launcher's and our own. Everything else passes, because a custom provider
# may take its key from a variable of any name.
_WITHHELD = ("ANTHROPIC_", "CLAUDE", "CODEX_IN_CLAUDE_", "GIT_", "UV_", "MCP_")

# These decide which program or library is loaded, also by codex, outside its sandbox.
LOADER_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")
# Each names a toolchain's folders, or its programs.
TOOLCHAIN_VARIABLES = (
    *("PKG_CONFIG_PATH", "CC", "CXX", "SDKROOT", "DEVELOPER_DIR", "CMAKE_PREFIX_PATH", "GOROOT"),
    *("JAVA_HOME", "MAVEN_HOME", "ANDROID_HOME", "DOTNET_ROOT", "PYENV_ROOT", "NVM_DIR"),
    *("VOLTA_HOME", "RUSTUP_HOME", "GEM_PATH", "RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR"),
    *("MISE_DATA_DIR", "MAMBA_ROOT_PREFIX", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
)
# Each names a folder that builds write to: a cache, or the active environment.
CACHE_VARIABLES = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "WORKON_HOME", "GOMODCACHE", "GOCACHE", "CARGO_HOME"),
    *("GRADLE_USER_HOME", "GEM_HOME", "PNPM_HOME", "COREPACK_HOME", "CCACHE_DIR"),
    *("PLAYWRIGHT_BROWSERS_PATH", "POETRY_CACHE_DIR", "POETRY_VIRTUALENVS_PATH"),
    *("DENO_DIR", "NUGET_PACKAGES", "PRE_COMMIT_HOME", "PDM_VENV_LOCATION"),
)
FOR_COMMANDS = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TERM", "TZ", "LANG", "LC_*"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "PYTHONPATH", "PYENV_VERSION"),
    *("CONDA_DEFAULT_ENV", "GOPATH", "GOFLAGS", "GOTOOLCHAIN", "RUSTUP_TOOLCHAIN"),
    *TOOLCHAIN_VARIABLES,
    *CACHE_VARIABLES,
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
