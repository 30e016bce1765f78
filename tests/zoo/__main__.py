"""Installs real projects in a made-up home, and compares the host with a delegate on each.

The suite runs before and after a breaking edit; exit codes and the suite's counts must agree.
Exits 1 if `mounted` disagrees, or if any mode gives no result, passes on broken code or changes
the user's files.
A suite is marked slow above 1.2 times the host's time plus a second.
Needs Debian or Ubuntu, a non-root user, uv, npm, micromamba, gcc and Python's headers.
The model is scripted. Only the installs have a network.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cic.codex.scripted_model import ScriptedModel
from tests.zoo.compare import compare
from tests.zoo.home import CHECKOUT, Home, InstallError
from tests.zoo.projects import PROJECTS

MODES = ["mounted", "plain"]
BY_NAME = {project.name: project for project in PROJECTS}


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.zoo", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BY_NAME)} [all]")
    parser.add_argument("--mode", action="append", choices=MODES, help="repeatable [both]")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep and reuse the installs here")
    parser.add_argument("--offline-half", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BY_NAME]:
        parser.error(f"no such project: {', '.join(unknown)}")
    if sys.platform != "linux" or os.geteuid() == 0:
        parser.error("run this on Linux, as a user other than root")
    options.names, options.mode = options.names or list(BY_NAME), options.mode or MODES
    return options


def install(home, name):
    """Returns whether it worked, so that one failure leaves the other projects to compare."""
    try:
        home.install(BY_NAME[name])
    except InstallError as error:
        print(f"== {name} did not install: {error}", file=sys.stderr)
        return False
    return True


def install_and_compare(folder, names, modes):
    home = Home(folder)
    try:
        home.prepare()
    except InstallError as error:
        sys.exit(f"cic did not install: {error}")
    with ThreadPoolExecutor(4) as pool:
        worked = pool.map(lambda name: install(home, name), names)
        ready = [name for name, is_ready in zip(names, worked, strict=True) if is_ready]
    if not ready:
        return False
    options = ["--offline-half", f"--keep={home.folder}", *(f"--mode={mode}" for mode in modes)]
    argv = [CHECKOUT / ".ci/offline", sys.executable, "-m", "tests.zoo", *options, *ready]
    return subprocess.run(argv, cwd=CHECKOUT, check=False).returncode == 0 and ready == names


def main():
    options = parse()
    if options.offline_half:
        home = Home(options.keep)
        with ScriptedModel() as model:
            home.use_model(model)
            return compare(home, [BY_NAME[name] for name in options.names], options.mode)
    if options.keep:
        return install_and_compare(options.keep, options.names, options.mode)
    # Not in /tmp: the sandbox replaces that folder, and no real home lies in it.
    with tempfile.TemporaryDirectory(prefix="zoo-", dir="/var/tmp") as folder:
        return install_and_compare(Path(folder), options.names, options.mode)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
