"""Makes a lived-in home, and installs cic and the projects in it."""

import hashlib
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

from cic.codex.pins import toml
from tests.support.world import CODEX, write

CHECKOUT = Path(__file__).parents[2]
_FUNCTIONS = Path(__file__).with_name("install.sh")
_OWN_PATH = [".local/bin", ".npm-global/bin", ".cargo/bin", "sdk/go/bin"]
_OWN_PATH += [".bun/bin", ".deno/bin", ".pixi/bin", ".dotnet"]
# Says how this machine reaches its registries. Only installs get these variables.
_REGISTRY_VARIABLE = re.compile(
    r"\w+_proxy|SSL_CERT_\w+|\w+_CA_(CERTS|BUNDLE)|(PIP|UV)_\w*(INDEX|CERT)\w*|npm_config_registry",
    re.IGNORECASE,
)
_DOTFILES = {
    ".gitconfig": "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
    ".bashrc": "export EDITOR=vi\n",
    ".npmrc": "prefix=${HOME}/.npm-global\nfund=false\naudit=false\nupdate-notifier=false\n",
    ".codex/auth.json": json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": "dummy"}),
    ".aws/credentials": "[default]\naws_secret_access_key = made-up\n",
    ".ssh/id_ed25519": "made-up\n",
    ".config/gh/hosts.yml": "example.com:\n  oauth_token: made-up\n",
    "Documents/notes.txt": "Buy milk.\n",
}
_STORE = ".cache/codex-in-claude"
_GIT_OBJECT = re.compile(r"/\.git/(modules/.+/)?objects/")


class InstallError(Exception):
    pass


class Home:
    def __init__(self, folder):
        self.folder = folder.resolve()
        self.path = self.folder / "home"
        self.cic = self.path / ".local/bin/cic"
        system = [str(Path(tool).parent) for tool in map(shutil.which, ("node", "git")) if tool]
        folders = [*(str(self.path / name) for name in _OWN_PATH), *system, "/usr/bin", "/bin"]
        self.env = {
            "HOME": str(self.path),
            "PATH": os.pathsep.join(dict.fromkeys(folders)),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "MAMBA_ROOT_PREFIX": str(self.path / "micromamba"),
            # Java takes its home from the password file, which knows nothing of the made-up one.
            "GRADLE_USER_HOME": str(self.path / ".gradle"),
            "NEXT_TELEMETRY_DISABLED": "1",
            "TURBO_TELEMETRY_DISABLED": "1",
            "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
            "DENO_NO_UPDATE_CHECK": "1",
            "PDM_CHECK_UPDATE": "0",
            "CODEX_IN_CLAUDE_CODEX_BIN": CODEX,
        }

    def root(self, project):
        return self.path / "code" / (project.folder or project.name)

    def prepare(self):
        """Writes the dotfiles, and installs cic anew from a wheel of this checkout."""
        write(self.path, _DOTFILES)
        self.cic.parent.mkdir(parents=True, exist_ok=True)
        for tool in filter(None, map(shutil.which, ("uv", "micromamba"))):
            shutil.copy(tool, self.cic.parent)
        with tempfile.TemporaryDirectory() as wheels:
            self._install_step(
                'export UV_PYTHON=$(cat "$2/.python-version")\n'
                'uv build --wheel --out-dir "$1" "$2"\n'
                'uv tool install --reinstall-package cic --compile-bytecode "$1"/*.whl',
                self.path,
                wheels,
                CHECKOUT,
            )

    def install(self, project):
        """Does nothing where the same recipe has been installed already."""
        recipe = repr((project.fetch, project.files, project.ignore, project.install))
        digest = hashlib.sha256(recipe.encode()).hexdigest()
        mark, root = self.folder / "installed" / project.name, self.root(project)
        if root.exists() and mark.exists() and mark.read_text() == digest:
            return
        print(f"Installing {project.name}", file=sys.stderr)
        mark.unlink(missing_ok=True)
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        self._install_step(project.fetch, root)
        write(root, project.files | {".env": "API_TOKEN=made-up\n"})
        with (root / ".gitignore").open("a") as file:
            print("", "/.env", *project.ignore.split(), sep="\n", file=file)
        # Some builds take their version from a tag.
        self._install_step("git init; git add -A; git commit -m Import; git tag v1.99.0", root)
        self._install_step(project.install, root)
        write(mark.parent, {mark.name: digest})

    def _install_step(self, commands, cwd, *arguments):
        env = {k: v for k, v in os.environ.items() if _REGISTRY_VARIABLE.fullmatch(k)}
        done = subprocess.run(
            ["bash", "-c", f'. "$0"\n{commands}', _FUNCTIONS, *arguments],
            cwd=cwd,
            env=env | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        if done.returncode:
            raise InstallError(f"{commands}\n{done.stdout.decode(errors='replace')[-3000:]}")

    def use_model(self, model):
        config = (
            'model_provider = "scripted"\ncheck_for_update_on_startup = false\n'
            f"model_providers.scripted = {toml(model.provider)}\nanalytics.enabled = false\n"
        )
        write(self.path, {".codex/config.toml": config})

    def listing(self):
        """Maps each path to what a write would change. Codex's and cic's folders are left out."""
        skipped = {str(self.path / ".codex"), str(self.path / _STORE)}
        found, folders = {}, [self.path]
        while folders:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.path in skipped:
                        continue
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(entry.path)
                        found[entry.path] = (status.st_mode,)
                    elif _GIT_OBJECT.search(entry.path):  # Git touches one that it finds stored.
                        found[entry.path] = (status.st_mode, status.st_size)
                    else:
                        found[entry.path] = (status.st_mode, status.st_size, status.st_mtime_ns)
        return found
