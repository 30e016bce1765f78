"""Which changed files are source, which are generated, and which cannot be shown.

A `pass` survives the omission of generated and binary files, so those two labels take
evidence. In doubt, a file is source. Content is easy to imitate, so a new file that could be run
is never excused by its content alone.
"""

import codecs
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cic.base.paths import under
from cic.base.tasks import in_thread, together
from cic.git.blobs import scan_blobs
from cic.git.diff import Diff, FileDiff
from cic.git.index import GITLINK, Entry
from cic.git.shadow import Shadow

_SAMPLE = 8000  # As much as git reads to call a file binary.

_LOCKFILE = re.compile(
    rb"((package-lock|npm-shrinkwrap|packages\.lock)\.json|pnpm-lock\.yaml|go(\.work)?\.sum"
    rb"|Package\.resolved|.+\.(lock|lockfile|(js|css)\.map))"
)
# These get loaded and run, so the content must agree with the name, before the change too.
_BUILT = {
    re.compile(rb".+\.min\.([cm]?js|css)"): re.compile(rb"^.{500}", re.MULTILINE),
    re.compile(rb".+(\.pb\.(go|cc|h)|_pb2(_grpc)?\.pyi?)"): re.compile(rb"(?i)do not edit"),
}
# Whatever bytes these hold, they are never excused as binary.
_SOURCE = re.compile(
    rb".*\.(py[iw]?|[cm]?[jt]sx?|c|h|[ch]pp|cc|cs|go|rs|java|kts?|swift|rb|php|pl|lua|sql|scala|vb"
    rb"|(ba|z)?sh|ps[dm]?1|bat|cmd|html?|css|vue|svelte|json|ya?ml|toml|xml|ini|cfg|tf|rc|md|txt)"
    rb"|Makefile|Dockerfile",
    re.IGNORECASE | re.DOTALL,
)
# No tool runs a file for having one of these names.
_DATA = re.compile(
    rb".+\.(a?png|jpe?g|gif|webp|avif|hei[cf]|jxl|bmp|tiff?|ico|icns|cur|psd|ai|xcf|svgz|exr|hdr"
    rb"|tga|dds|ktx2?|sketch|fig|blend|fbx|glb|stl|woff2?|[ot]tf|ttc|eot|mp[34]|m4[av]|mov|avi|mkv"
    rb"|webm|og[agv]|opus|wav|flac|aac|aiff?|midi?|pdf|docx?|xlsx?|pptx?|od[tsp]|epub|zip|tar|t?gz"
    rb"|bz2|xz|zst|7z|br|lz4|rar|parquet|arrow|feather|avro|orc|np[yz]|h5|hdf5|mat|onnx|safetensors"
    rb"|gguf|db|sqlite3?|mo|der|cer|crt|pcap(ng)?|pb|bin|dat|raw|lockb)|\.DS_Store",
    re.IGNORECASE | re.DOTALL,
)
_NOT_PROSE = re.compile("[\x01-\x08\x0e-\x1f\ufffd]")
# What an installer leaves in a folder that it filled.
_RECEIPTS = (
    *(".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", ".bin"),
    "pyvenv.cfg",
)


@dataclass
class Triage:
    source: list[FileDiff] = field(default_factory=list)
    generated: list[FileDiff] = field(default_factory=list)
    omitted: dict[bytes, str] = field(default_factory=dict)


async def triage(
    shadow: Shadow,
    old: str,
    diff: Diff,
    left_out: Mapping[bytes, str],
    is_denied: Callable[[bytes], bool],
) -> Triage:
    paths = diff.paths
    doubtful = await in_thread(_doubtful_blobs, diff)
    drivers, marked, samples = await together(
        lambda: shadow.attribute("filter", [*paths, *left_out]),
        lambda: _marked_generated(shadow, old, paths),
        lambda: scan_blobs(shadow.git, doubtful, lambda _, blocks: _Sample.of(next(blocks, b""))),
    )

    def is_filtered(path: bytes) -> bool:
        # Installed here or not, these leave a pointer or ciphertext in place of the content.
        driver = drivers[path]
        return driver in shadow.filters or driver == "lfs" or "crypt" in driver

    def refine(path: bytes, reason: str) -> str:
        place = under(shadow.root, path)
        if reason == "dependencies" and any(os.path.lexists(place / name) for name in _RECEIPTS):
            return "generated"
        is_bulky = reason == "too_large" or (reason == "filtered" and drivers[path] == "lfs")
        is_new = reason == "too_large"
        return "binary" if is_bulky and _is_binary(path, _sample_on_disk(place), is_new) else reason

    def reason_to_withhold(file: FileDiff) -> str | None:
        if file.is_secret:
            return "secret"
        if any(is_denied(side.path) for side in file.sides):
            return "denied"
        if any(is_filtered(side.path) for side in file.sides):
            return refine(file.change.path, "filtered")
        if file.is_binary:
            is_new = file.change.status in "AR"
            verdicts = (_is_binary(side.path, samples.get(side.oid), is_new) for side in file.sides)
            return "binary" if all(verdicts) else "not_text"
        return None

    def is_generated(file: FileDiff, side: Entry) -> bool:
        name, sample = os.path.basename(side.path), samples.get(side.oid)
        if side.mode != GITLINK and side.path in marked:
            return True
        kinds = sample.built_as if sample and file.change.status != "A" else ()
        is_built = any(kind.fullmatch(name) for kind in kinds)
        return side.mode == b"100644" and (is_built or bool(_LOCKFILE.fullmatch(name)))

    def sort() -> Triage:
        result = Triage(omitted={path: refine(path, why) for path, why in left_out.items()})
        for file in diff.files:
            path = file.change.path
            if reason := reason_to_withhold(file):
                result.omitted[path] = reason
                continue
            if file.change.new.mode == GITLINK:
                result.omitted[path] = "submodule"
            is_all_generated = path not in result.omitted and all(
                is_generated(file, side) for side in file.sides
            )
            (result.generated if is_all_generated else result.source).append(file)
        return result

    return await in_thread(sort)


@dataclass(frozen=True, slots=True)
class _Sample:
    """What the start of a file says about it."""

    is_text: bool
    built_as: tuple[re.Pattern[bytes], ...]

    @classmethod
    def of(cls, content: bytes) -> _Sample:
        start = content[:_SAMPLE]
        return cls(_is_text(start), tuple(n for n, sign in _BUILT.items() if sign.search(start)))


def _is_text(start: bytes) -> bool:
    """Unlike git's test, this is not misled by UTF-16, a stray NUL or a script's payload."""
    if start.startswith((b"#!", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    rest = start.replace(b"\0", b"")
    odd = len(_NOT_PROSE.findall(rest.decode(errors="replace")))
    return len(rest) * 5 >= len(start) and odd * 10 <= len(rest)


def _is_binary(path: bytes, sample: _Sample | None, is_new: bool) -> bool:
    name = os.path.basename(path)
    name_agrees = _DATA.fullmatch(name) if is_new else not _SOURCE.fullmatch(name)
    return bool(name_agrees and sample and not sample.is_text)


def _sample_on_disk(path: Path) -> _Sample | None:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        return _Sample.of(file.read(_SAMPLE))


def _doubtful_blobs(diff: Diff) -> list[bytes]:
    return [
        side.oid
        for file in diff.files
        for side in file.sides
        if file.is_binary or any(name.fullmatch(side.path) for name in _BUILT)
    ]


async def _marked_generated(shadow: Shadow, old: str, paths: list[bytes]) -> set[bytes]:
    """By the attributes from before the change, so that it cannot excuse its own files."""

    async def marked(view: Shadow, candidates: list[bytes]) -> list[bytes]:
        marks = await view.attribute("linguist-generated", candidates)
        return [path for path, mark in marks.items() if mark in ("set", "true")]

    if not (on_disk := await marked(shadow, paths)):
        return set()
    # In an empty folder git takes .gitattributes from the index.
    folder = shadow.path / "before"
    folder.mkdir(exist_ok=True)
    before = shadow.over(folder, shadow.path / "before.index")
    await before.git("read-tree", old)
    return set(await marked(before, on_disk))
