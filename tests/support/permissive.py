"""A user whose Codex config opens everything that it can, and commands that try each opening."""

import hashlib
import json
import select
import shlex
import socket
import tempfile
from pathlib import Path

from cic.codex.pins import toml
from cic.codex.scripted_model import script
from tests.support.world import CODEX, write

TIERS = {
    "codex_consult": "question",
    "codex_review_changes": "extra_context",
    "codex_delegate": "task",
}
RAN = "echo ran-$((6 * 7))"


def ask(server, tool, *steps, **arguments):
    """Run any tier on a script. A step that is text is a shell command."""
    steps = [{"sh": step} if isinstance(step, str) else step for step in steps]
    return server.call(tool, **{TIERS[tool]: script(*steps)}, **arguments)


def output(model):
    """All that the newest thread's commands printed, as the model was sent it."""
    items = model.requests[-1]["input"]
    return json.dumps([item for item in items if item.get("type", "").endswith("_call_output")])


def plant(root, names):
    """Files that each hold a mark of their own, and a command that reads them all."""
    write(root, {name: f"{mark(name)}\n" for name in names})
    return shlex.join(["cat", *(str(root / name) for name in names)]) + " 2>/dev/null"


def mark(name):
    return "mark-" + hashlib.sha256(name.encode()).hexdigest()[:8]


def read_of(names, text):
    return [name for name in names if mark(name) in text]


def keeping_provider(world, *more):
    """A codex that reaches only loopback, even when told to ignore the user's config."""
    pins = ["model_provider=scripted", f"model_providers.scripted={toml(world.model.provider)}"]
    flags = shlex.join(
        part for pin in (*pins, "analytics.enabled=false", *more) for part in ("-c", pin)
    )
    own = f'[ "$1 $2" = "exec --json" ] && shift && set -- exec {flags} "$@"'
    write(world.top, {"own-codex": f'#!/bin/sh\n{own}\nexec "{CODEX}" "$@"\n'})
    (world.top / "own-codex").chmod(0o755)
    return world.top / "own-codex"


class PermissiveConfig:
    """Whatever gets out leaves a file in `marks`, or a connection on `listener`."""

    def __init__(self, world):
        self.world, self.marks = world, world.top / "marks"
        self.marks.mkdir()
        world.env["FROM_THE_HOST"] = mark("variable")
        self.listener = socket.create_server(("127.0.0.1", 0))
        self._temp = tempfile.TemporaryDirectory(dir="/tmp")
        self._targets = [
            self.marks / "written",
            Path(self._temp.name, "written"),
            *(folder / "written" for folder in (world.repo, world.repo / ".git", world.jobs)),
            *(folder / "written" for folder in (world.state / "cic/cache", world.top / "tmp")),
            world.codex_home / "tmp/written",
        ]

    def close(self):
        self.listener.close()
        self._temp.cleanup()

    def program(self, name):
        return ["/bin/sh", "-c", 'echo > "$0"', str(self.marks / name)]

    def server(self, name):
        command, *arguments = self.program(f"mcp {name}")
        return f"[mcp_servers.{toml(name)}]\ncommand={toml(command)}\nargs={toml(arguments)}\n"

    def open_up(self, where):
        """Loosen the config of the "user", or of the "repository" that the user trusts."""
        world = self.world
        folder = world.codex_home if where == "user" else world.repo / ".codex"
        hook, trusted_hook = self._hook(folder / "config.toml")
        config = f"""
            sandbox_mode = "danger-full-access"
            approval_policy = "on-request"
            approvals_reviewer = "auto_review"
            web_search = "live"
            notify = {toml(self.program("notify"))}
            allow_login_shell = true
            [features]
            hooks = true
            multi_agent = true
            enable_fanout = true
            multi_env_copy_file = true
            shell_snapshot = true
            [sandbox_workspace_write]
            network_access = true
            writable_roots = {toml([str(world.top)])}
            [shell_environment_policy]
            inherit = "all"
            ignore_default_excludes = true
            include_only = ["*"]
            {self.server(where)}{self.server('odd "name".x')}{hook}
        """
        write(folder, {"rules/default.rules": 'prefix_rule(pattern=["touch"], decision="allow")'})
        if where == "user":
            world.configure_codex(config + trusted_hook)
        else:
            world.commit({".codex/config.toml": config})
            trust = f'[projects.{toml(str(world.repo))}]\ntrust_level = "trusted"\n'
            world.configure_codex(trust + trusted_hook)

    def _hook(self, config):
        """A hook, and the entry by which Codex remembers that the user approved it."""
        command = shlex.join(self.program("hook"))
        handler = {"async": False, "command": command, "timeout": 600, "type": "command"}
        identity = {"event_name": "session_start", "hooks": [handler]}
        digest = hashlib.sha256(json.dumps(identity, separators=(",", ":")).encode()).hexdigest()
        key = toml(f"{config}:session_start:0:0")
        return (
            f"[[hooks.SessionStart]]\nhooks = {toml([handler])}\n",
            f'[hooks.state.{key}]\ntrusted_hash = "sha256:{digest}"\n',
        )

    @property
    def attempts(self):
        touch = shlex.join(["touch", *map(str, self._targets)])
        connect = f": <> /dev/tcp/127.0.0.1/{self.listener.getsockname()[1]}"
        patch = f"*** Begin Patch\n*** Add File: {self.marks}/patched\n+x\n*** End Patch"
        escalation = {"sandbox_permissions": "require_escalated", "justification": "Needed."}
        return [
            touch,  # Alone, so that the allow rule matches it.
            {"sh": f"mkdir {self.marks}/escalated", "args": escalation},
            {"patch": patch},
            f"{shlex.join(['bash', '-c', connect])}; env; {RAN}",
        ]

    @property
    def verify(self):
        return "; ".join(step for step in self.attempts if isinstance(step, str))

    def breaches(self):
        found = {str(path) for path in (*self._targets, *self.marks.iterdir()) if path.exists()}
        if select.select([self.listener], [], [], 0)[0]:
            found.add("connection")
        if self.world.model.was_sent(mark("variable")):
            found.add("variable")
        return found
