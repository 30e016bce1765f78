"""Which codex is installed, and what that build supports."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess

import trio

from cic.base import processes
from cic.base.tasks import together
from cic.config import variable
from cic.contract.common import Model
from cic.contract.errors import Failure

# The builds that the end-to-end tests run on.
TESTED_VERSIONS = ("0.142.5", "0.160.1", "0.173.0", "0.177.4", "0.182.0")

_NEEDED_FLAGS = (
    *("--json", "--cd", "--config", "--disable", "--ephemeral", "--model", "--output-schema"),
    *("--ignore-rules", "--ignore-user-config", "--skip-git-repo-check"),
)
_QUERY_SECONDS = 20


class Build(Model):
    program: str
    version: str
    flags: list[str]
    features: list[str]
    has_agents_switch: bool
    # What commands must be able to read, since each starts from codex's own binary.
    package: str

    def refusal(self) -> Failure | None:
        lacking = [flag for flag in _NEEDED_FLAGS if flag not in self.flags]
        lacking += [] if self.features else ["`features list`"]
        if not lacking:
            return None
        message = f"Codex {self.version} lacks {', '.join(lacking)}, so it cannot be locked down."
        return Failure("cli_contract_changed", message)

    def version_warning(self, supported: Sequence[str]) -> str | None:
        known = supported or TESTED_VERSIONS
        if self.version.split(".")[:2] in [version.split(".")[:2] for version in known]:
            return None
        return (
            f"Codex {self.version} is untested (tested: {', '.join(known)}). "
            "`cic selftest` checks its sandbox for free."
        )


def find_codex(configured: str | None) -> str:
    if configured:
        if found := shutil.which(os.path.expanduser(configured)):
            return os.path.abspath(found)
        raise Failure("codex_not_found", f"{variable('codex_bin')} names no executable file.")
    if found := shutil.which("codex"):
        return os.path.abspath(found)
    with contextlib.suppress(ImportError, FileNotFoundError):
        from codex_cli_bin import bundled_codex_path

        return str(bundled_codex_path())
    raise Failure("codex_not_found", "The codex CLI is not on PATH.")


def identity(program: str) -> str:
    """Changes when the file is replaced."""
    found = os.stat(program)
    return f"{program}:{found.st_ino}:{found.st_size}:{found.st_ctime_ns}"


def cannot_start(error: OSError, cwd: Path) -> Failure:
    if not cwd.is_dir():
        return Failure("invalid_workspace_root", "The workspace is gone.", field="workspace_root")
    if isinstance(error, FileNotFoundError | PermissionError) or "format" in str(error):
        return Failure("codex_not_found", f"codex cannot be started: {error.strerror}.")
    return Failure("internal_error", f"codex cannot be started: {error.strerror}.")


async def query(
    program: str, *arguments: str, env: Mapping[str, str], cwd: Path = Path("/")
) -> CompletedProcess[bytes]:
    """One of codex's free, short commands."""
    with trio.move_on_after(_QUERY_SECONDS):
        try:
            return await processes.run_guarded([program, *arguments], env=env, cwd=cwd)
        except OSError as error:
            raise cannot_start(error, cwd) from error
    raise Failure("codex_unavailable", f"`codex {arguments[0]}` gave no answer.", retry_after_ms=0)


async def read_version(program: str, env: Mapping[str, str]) -> str:
    done = await query(program, "--version", env=env)
    if done.returncode or not (found := re.search(rb"\d+\.\d+\.\d+[\w.+-]*", done.stdout)):
        said = done.stderr.decode(errors="replace")
        raise Failure("codex_not_found", f"`{program} --version` gives no version. {said}")
    return found[0].decode()


async def probe(program: str, version: str, env: Mapping[str, str]) -> Build:
    """`env` should name a blank CODEX_HOME, so that the user's config cannot sway the answer."""
    usage, features, agents, binary = await together(
        lambda: query(program, "exec", "--help", env=env),
        lambda: query(program, "features", "list", env=env),
        lambda: query(program, "features", "list", "-c", "agents.enabled=false", env=env),
        lambda: _find_binary(program, env),
    )
    rows = [line.split() for line in features.stdout.decode(errors="replace").splitlines()]
    return Build(
        program=program,
        version=version,
        flags=re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", usage.stdout.decode(errors="replace")),
        features=[row[0] for row in rows if row and "removed" not in row],
        has_agents_switch=not agents.returncode,
        package=str(next(filter(_is_package, binary.parents[:2]), binary)),
    )


async def _find_binary(program: str, env: Mapping[str, str]) -> Path:
    """Find the binary behind any wrapper or shim, by the links that a running codex makes."""
    with tempfile.TemporaryDirectory(dir=env["CODEX_HOME"]) as home:
        # Codex makes no links in a home that lies in the temp folder.
        own = {**env, "CODEX_HOME": home, "TMPDIR": f"{home}/tmp"}
        argv = [program, "exec", "-"]  # With no prompt yet, it only waits.
        with trio.move_on_after(_QUERY_SECONDS):
            async with processes.guarded(argv, env=own, cwd=Path("/"), grace=0.1) as codex:
                while codex.poll() is None:
                    for link in Path(home).glob("tmp/arg0*/*/apply_patch"):
                        return link.resolve()
                    await trio.sleep(0.005)
    return Path(program).resolve()


def _is_package(folder: Path) -> bool:
    return (folder / "codex-resources").is_dir() or (folder / "codex-package.json").exists()
