"""A private git directory over the user's files.

It borrows their objects and takes over a short list of settings. Filters, hooks, diff drivers
and remotes are simply not defined in it, so nothing the user configured can run.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from cic.base.files import read_or_empty
from cic.git.command import Git, join, split
from cic.git.repository import Repository

# What decides which bytes a file has, and which files are ignored.
_TAKEN_OVER = (
    *("autocrlf", "eol", "filemode", "symlinks", "ignorecase", "precomposeunicode"),
    *("excludesfile", "attributesfile"),
)
_OWN = {"safecrlf": "false", "quotepath": "false", "compression": "1", "fsync": "none"}


def quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))


def config_text(sections: Mapping[str, Mapping[str, str]]) -> bytes:
    lines = []
    for section, values in sections.items():
        lines += [f"[{section}]", *(f"{key} = {quoted(value)}" for key, value in values.items())]
    return os.fsencode("\n".join(lines) + "\n")


def lay_out(path: Path, repository: Repository) -> None:
    """Write a git directory with no refs and no index. Cheaper than `git init`."""
    for folder in ("refs/heads", "info", "objects/info", "objects/pack"):
        (path / folder).mkdir(parents=True)
    theirs = repository.config
    core = {key: theirs[f"core.{key}"] for key in _TAKEN_OVER if f"core.{key}" in theirs}
    for key in ("excludesfile", "attributesfile"):
        if core.get(key):
            core[key] = str(repository.root / os.path.expanduser(core[key]))
    sections = {"core": core | _OWN}
    if repository.object_format != "sha1":
        sections["core"]["repositoryformatversion"] = "1"
        sections["extensions"] = {"objectformat": repository.object_format}
    (path / "config").write_bytes(config_text(sections))
    (path / "HEAD").write_text(f"{repository.head or 'ref: refs/heads/unborn'}\n")
    info = repository.common_dir / "info"
    (path / "info/exclude").write_bytes(read_or_empty(info / "exclude"))
    # Content alone decides what is binary: `-diff` must not hide source from a review.
    (path / "info/attributes").write_bytes(read_or_empty(info / "attributes") + b"\n* !diff\n")
    if shallow := read_or_empty(repository.common_dir / "shallow"):
        (path / "shallow").write_bytes(shallow)


@dataclass(frozen=True)
class Shadow:
    path: Path
    objects: Path
    git: Git
    filters: Sequence[str]

    @classmethod
    def open(cls, path: Path, root: Path, timeout: float, filters: Sequence[str] = ()) -> Self:
        git = Git.at(root, timeout).with_env(
            GIT_DIR=path,
            GIT_WORK_TREE=root,
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
            GIT_CONFIG_COUNT="0",
            GIT_CONFIG_PARAMETERS="",
        )
        return cls(path, path / "objects", git, filters)

    @classmethod
    def create(cls, path: Path, repository: Repository, objects: Path | None = None) -> Self:
        """A new shadow with a copy of the user's index; `objects` shares another's store."""
        lay_out(path, repository)
        shadow = cls.open(path, repository.root, repository.git.timeout, repository.filters)
        if objects:
            git = shadow.git.with_env(GIT_OBJECT_DIRECTORY=objects)
            shadow = replace(shadow, objects=objects, git=git)
        shadow.borrow(repository.common_dir / "objects")
        shared = {index.name: index for index in repository.git_dir.glob("sharedindex.*")}
        for name, index in ({"index": repository.index} | shared).items():
            with contextlib.suppress(FileNotFoundError):
                # Git trusts an entry's stat data only if it is older than the index file.
                stat = index.stat()
                shutil.copyfile(index, path / name)
                os.utime(path / name, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        with (path / "config").open("ab") as config:
            config.write(config_text({"core": {"splitindex": "false"}}))
        return shadow

    @property
    def root(self) -> Path:
        return self.git.cwd

    @property
    def edit_order(self) -> Path:
        """Lists a patch's files as they were last written, since one may be built from another."""
        return self.path / "edit-order"

    def in_edit_order(self, paths: Iterable[bytes]) -> list[bytes]:
        ranks = {path: n for n, path in enumerate(split(read_or_empty(self.edit_order)))}
        return sorted(paths, key=lambda path: (ranks.get(path, -1), path))

    def take_edit_order(self, other: Path) -> None:
        """Copy the order from the shadow at `other`, if that has one."""
        self.edit_order.write_bytes(read_or_empty(other / self.edit_order.name))

    def borrow(self, objects: Path) -> None:
        with (self.objects / "info/alternates").open("ab") as alternates:
            alternates.write(os.fsencode(quoted(str(objects))) + b"\n")

    def over(self, work_tree: Path, index: Path) -> Self:
        """The same objects and settings, over other files."""
        git = self.git.with_env(GIT_WORK_TREE=work_tree, GIT_INDEX_FILE=index)
        return replace(self, git=replace(git, cwd=work_tree))

    async def attribute(self, name: str, paths: Sequence[bytes]) -> dict[bytes, str]:
        if not paths:
            return {}
        fields = split(await self.git("check-attr", "-z", "--stdin", name, stdin=join(paths)))
        return dict(zip(fields[::3], map(os.fsdecode, fields[2::3]), strict=True))

    async def filtered(self, paths: Sequence[bytes]) -> set[bytes]:
        return {*await self.drivers(paths)}

    async def drivers(self, paths: Sequence[bytes]) -> dict[bytes, str]:
        """Give the driver of each of `paths` that is under a clean/smudge filter."""
        drivers = await self.attribute("filter", paths if self.filters else ())
        return {path: driver for path, driver in drivers.items() if driver in self.filters}

    async def pack(
        self, wanted: Sequence[str], borrowed: Sequence[str], into: Path | None = None
    ) -> None:
        """Keep our own copy of what `borrowed` does not reach: the user's gc could drop it."""
        revisions = "".join([*(f"{oid}\n" for oid in wanted), *(f"^{oid}\n" for oid in borrowed)])
        target = os.fsencode((into or self.objects) / "pack/pack")
        await self.git(
            "pack-objects", "-q", "--window=0", "--revs", target, stdin=revisions.encode()
        )
