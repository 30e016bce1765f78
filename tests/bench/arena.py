"""The contestants, their shared world, and how they are timed."""

import contextlib
import itertools
import os
import statistics
import sys
import time
from pathlib import Path

from tests.support.driver import Driver
from tests.support.world import CIC, CODEX, write


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def in_turn(rounds, **measures):
    """Each measure's median, taken alternately so that all see the same machine."""
    samples = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            time.sleep(0.05)  # What the last one does after replying is not the next one's.
            samples[name].append(measure())
    return {name: statistics.median(values) for name, values in samples.items()}


def must(envelope):
    assert envelope["ok"], envelope
    return envelope


def timed_call(server, tool, **arguments):
    return lambda: seconds(lambda: must(server.call(tool, **arguments)))


def module(number, lines=12):
    return "".join(f"def step_{number}_{n}(value):\n    return value + {n}\n" for n in range(lines))


def live_in(world):
    """Fill the home folder as a developer's is: credentials, toolchains, caches and clutter."""
    stores = [".claude.json", ".claude/settings.json", ".ssh/id", ".bashrc", ".cargo/credentials"]
    tools = [".cargo/bin/cargo", ".rustup/settings", ".nvm/versions/v22/bin/node", ".pyenv/shims/a"]
    tools += [".local/bin/tool", ".local/share/uv/python/a", ".config/git/ignore"]
    caches = [f"{name}/a" for name in (".cache/uv", ".cache/pip", ".cache/go-build", "go/pkg")]
    caches += [".npm/_cacache/a", ".m2/repository/a"]
    others = [f".tool{n}/file" for n in range(30)] + [f".tool{n}rc" for n in range(15)]
    others += [f"folder{n}/file" for n in range(10)] + [f".claude/{n}/file" for n in range(8)]
    write(world.home, dict.fromkeys(stores + tools + caches + others, "\n"))
    folders = (".local/bin", ".cargo/bin", ".nvm/versions/v22/bin", ".pyenv/shims")
    world.env["PATH"] += "".join(f"{os.pathsep}{world.home / folder}" for folder in folders)


class Arena:
    def __init__(self, world, peer):
        self.world, self._stores = world, itertools.count()
        # The peer finds codex on PATH; a link keeps its helper programs beside it.
        (world.top / "bin").mkdir()
        (world.top / "bin/codex").symlink_to(CODEX)
        world.env["PATH"] = f"{world.top / 'bin'}{os.pathsep}{world.env['PATH']}"
        # Plugin syncing would time the absent network, for the side that leaves it on.
        world.configure_codex("features.plugins = false")
        world.git("config", "--global", "gc.auto", "0")
        live_in(world)
        self.project = self.repository("small", 500)
        self._commands = {
            "ours": [CIC, "serve"],
            "peer": [str(peer)],
            "floor": [sys.executable, str(Path(__file__).with_name("empty_server.py"))],
        }

    def start(self, name, cwd=None, **settings):
        cwd = cwd or self.project
        settings = {"state_dir": self.world.top / f"stores/{next(self._stores)}"} | settings
        env = self.world.environment(**settings)
        return Driver(self._commands[name], cwd=cwd, env=env, roots=[cwd])

    @contextlib.contextmanager
    def both(self, cwd=None, **settings):
        with (
            self.start("ours", cwd, **settings) as ours,
            self.start("peer", cwd, **settings) as peer,
        ):
            yield {"ours": ours, "peer": peer}

    def repository(self, name, count):
        root = self.world.home / "code" / name
        files = {f"src/p{n // 2000}/m{n // 40}/f{n}.py": module(n) for n in range(count)}
        files |= {"a.txt": "one\n", ".gitignore": "node_modules/\n.env\nout/\n", ".env": "A=1\n"}
        write(root, files | {"AGENTS.md": "Be brief.\n"} | {f"file{n}": "\n" for n in range(20)})
        self.world.git("init", "-q", cwd=root)
        time.sleep(1)  # As in a real checkout, the index is newer than the files.
        self.world.commit({}, cwd=root)
        self.world.git("gc", "-q", cwd=root)
        return root

    def pss_megabytes(self, server):
        """The server and all it started, but for codex and what codex started."""
        parents, own = {}, set()
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if not os.path.samefile(folder / "exe", CODEX):
                    stat = (folder / "stat").read_text()
                    parents[int(folder.name)] = int(stat.rpartition(")")[2].split()[1])
        found = {server.process.pid}
        while found:
            own |= found
            found = {pid for pid, parent in parents.items() if parent in found}
        rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in own)
        return sum(int(text.split("Pss:")[1].split()[0]) for text in rollups) / 1024
