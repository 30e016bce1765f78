"""Copies files that git does not hold into a scratch tree, and sets the large ones aside."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import trio

from cic.base.paths import enclosing, inside_any, real, under
from cic.git.files import can_be_folder, is_folder
from cic.scratch.mtimes import copy_mtime
from cic.scratch.secret_search import SECRET_FOLDERS, is_secret

# A mount point cannot be removed or renamed, so a folder is copied whenever that is quick.
_SMALL_FILES, _SMALL_BYTES = 1000, 32 * 2**20
# Past these in all, small folders count as large too; and past ten times as much, small files.
_TOTAL_FILES, _TOTAL_BYTES = 5000, 256 * 2**20
# What builds remove or rename as a whole. These have room of their own, where the caller asks.
_OUTPUT = re.compile(
    rb"(.*[._-])?(build|dist|out|output|target|site|static|coverage|generated)([._-].*)?"
    rb"|bin|obj|lib|es|esm|cjs|public|www|\.(next|nuxt|svelte-kit|docusaurus|vite)",
    re.IGNORECASE,
)
_BUILT_FILE = re.compile(rb".*\.(a|o|so[.\d]*|dylib|lib|wasm|[jwe]ar|apk|whl|zip|tgz|tar(\.\w+)?)")
_OUTPUT_FILES, _OUTPUT_BYTES = 20_000, 512 * 2**20
# Ignored as a whole, one of these holds keys, whatever its files are called.
_SECRET_FOLDERS = {b"secrets", b"credentials", *map(os.fsencode, SECRET_FOLDERS)}


@dataclass
class Sorted:
    copied: list[bytes] = field(default_factory=list)
    large: list[bytes] = field(default_factory=list)
    left_out: dict[bytes, str] = field(default_factory=dict)


@dataclass
class _Listing:
    folders: list[bytes] = field(default_factory=list)
    files: list[bytes] = field(default_factory=list)
    size: int = 0
    unreadable: list[bytes] = field(default_factory=list)


def is_secret_folder(path: bytes) -> bool:
    return os.path.basename(path).lower() in _SECRET_FOLDERS


def is_output(root: Path, path: bytes) -> bool:
    """Say whether this is a program, or has a name that builds give to their output."""
    name, place = os.path.basename(path), under(root, path)
    if is_folder(place):
        return bool(_OUTPUT.fullmatch(name))
    return place.is_file() and bool(_BUILT_FILE.fullmatch(name) or os.access(place, os.X_OK))


def copy_small(
    root: Path,
    tree: Path,
    paths: Iterable[bytes],
    withheld: list[str],
    *,
    scale: int = 1,
    with_output: bool = False,
) -> Sorted:
    """Copy each of `paths` that is small, less its secrets. Call it in a thread.

    `scale` multiplies what counts as small. `with_output` also copies larger build output, as much
    as has room. Times are kept, so builds start warm.
    """
    names = {path.rstrip(b"/") for path in paths}
    outer = sorted(name for name in names if enclosing(name, names) == name)
    result, listings = Sorted(), {}
    is_withheld = inside_any(withheld, root)
    for name in outer:
        trio.from_thread.check_cancelled()
        is_dir = os.path.isdir(under(root, name))
        if is_dir and is_secret_folder(name):
            result.left_out[name + b"/"] = "secret"
        elif is_withheld(name):
            result.left_out[name] = "denied"
        elif not is_dir and is_secret(os.fsdecode(name)):
            result.left_out[name] = "secret"
        elif listing := _list(root, name, _SMALL_FILES * scale, _SMALL_BYTES * scale):
            listings[name] = listing
        else:
            result.large.append(name)
    count = size = 0
    for name in sorted(listings, key=lambda at: (len(listings[at].files), listings[at].size)):
        listing, times = listings[name], scale if listings[name].folders else 10
        if count + len(listing.files) > _TOTAL_FILES * times or size > _TOTAL_BYTES * times:
            result.large.append(name)
        else:
            count, size = count + len(listing.files), size + listing.size
    outputs = _list_outputs(root, tree, result.large) if with_output else {}
    listings |= outputs
    result.large = [name for name in result.large if name not in outputs]

    files = [*result.left_out, *(name for each in listings.values() for name in each.files)]
    is_withheld = inside_any([*withheld, *_link_targets(root, files)], root)
    large = {*result.large}
    for name, listing in listings.items():
        trio.from_thread.check_cancelled()
        if name not in large and can_be_folder(under(tree, name).parent):
            under(tree, name).parent.mkdir(parents=True, exist_ok=True)
            result.left_out |= _copy(root, tree, listing, is_withheld)
            result.copied.append(name)
    return result


def _list_outputs(root: Path, tree: Path, names: list[bytes]) -> dict[bytes, _Listing]:
    """List the build output among `names` that has room, of which a full disk has little."""
    listings = {}
    files, size = _OUTPUT_FILES, min(_OUTPUT_BYTES, shutil.disk_usage(tree).free // 8)
    for name in sorted(names, key=lambda at: not is_folder(under(root, at))):  # Folders first.
        trio.from_thread.check_cancelled()
        if is_output(root, name) and (listing := _list(root, name, files, size)):
            listings[name] = listing
            files, size = files - len(listing.files) - len(listing.folders), size - listing.size
    return listings


def _link_targets(root: Path, names: list[bytes]) -> list[str]:
    """List the files that a link with a secret's name points to: they hold the secret."""
    links = (under(root, name) for name in names if is_secret(os.fsdecode(name)))
    return [str(real(link)) for link in links if os.path.islink(link) and os.path.isfile(link)]


def _list(root: Path, name: bytes, most_files: int, most_bytes: int) -> _Listing | None:
    """List a file or a folder, or give up as soon as it proves large."""
    top, listing, path = os.fsencode(root) + b"/", _Listing(), under(root, name)
    if os.path.islink(path) or os.path.isfile(path):
        listing = _Listing(files=[name], size=0 if os.path.islink(path) else os.path.getsize(path))
    elif os.path.isdir(path):
        listing.folders.append(name)
    for folder in listing.folders:
        try:
            with os.scandir(top + folder) as entries:
                for entry in entries:
                    inner = os.path.join(folder, entry.name)
                    if entry.is_dir(follow_symlinks=False):
                        listing.folders.append(inner)
                    elif entry.is_symlink() or entry.is_file():
                        listing.files.append(inner)
                        listing.size += entry.stat(follow_symlinks=False).st_size
                    count = len(listing.files) + len(listing.folders)
                    if count > most_files or listing.size > most_bytes:
                        return None
        except OSError:
            listing.unreadable.append(folder)
    return listing if listing.size <= most_bytes else None


def _copy(
    root: Path, tree: Path, listing: _Listing, is_withheld: Callable[[bytes], bool]
) -> dict[bytes, str]:
    """Copy what is listed, never over or through what the tree has. Returns what was left out."""
    source, target = os.fsencode(root) + b"/", os.fsencode(tree) + b"/"
    left_out = dict.fromkeys(listing.unreadable, "unreadable")
    blocked: set[bytes] = set()
    for folder in listing.folders:
        if enclosing(folder, blocked) is not None:
            continue
        if is_withheld(folder):
            left_out[folder] = "denied"
        elif not os.path.lexists(target + folder):
            os.mkdir(target + folder)
        if os.path.islink(target + folder) or not os.path.isdir(target + folder):
            blocked.add(folder)
    for name in listing.files:
        if (blocked and enclosing(name, blocked) is not None) or os.path.lexists(target + name):
            continue
        if (is_hidden := is_secret(os.fsdecode(name))) or is_withheld(name):
            left_out[name] = "secret" if is_hidden else "denied"
            continue
        try:
            shutil.copy2(source + name, target + name, follow_symlinks=False)
        except PermissionError:
            left_out[name] = "unreadable"
        except FileNotFoundError:
            pass
    for folder in listing.folders:
        if enclosing(folder, blocked) is None:
            copy_mtime(source + folder, target + folder)
    return left_out
