"""Finding the existing tests, and test settings, that a patch alters.

Adding a test alters none. Removing or changing a line does, and so does adding one that skips.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator

from cic.base.paths import shown
from cic.git.blobs import scan_blobs
from cic.git.command import Git
from cic.git.index import Change, tree_changes

_MOST_BYTES = 4 * 2**20  # Of a larger file, any change counts.
_TEST_FILE = re.compile(
    rb"""(?x)(?:^|/)(?:
        (?i: tests? | specs? | testdata | e2e | cypress | __tests__ | __snapshots__ | __mocks__
           | [^/]+[-_.]tests? )/ | (?:android|integration|unit)Test/ | [A-Z][^/]*Tests/
      | (?: (?i: tests? | test[-_][^/]* | [^/]*[-_.](?:tests?|spec|cy) )
          | [^/]*[a-z](?:Tests?|Spec|IT) | conftest | noxfile )\.[^/.]+$
      | [^/]*\.(?:snap|golden|bats|feature)$
      | (?: \.?pytest\.(?:ini|toml) | tox\.ini | \.coveragerc | \.rspec | \.mocharc[^/]*
          | \.?nextest\.toml | phpunit[^/]*\.xml[^/]*
          | (?:jest|vitest|karma|playwright|cypress|ava)\.(?:conf|setup|workspace)[^/]* )$
    )"""
)
# Files that hold tests or test settings beside other things, each with a pattern for that part.
_TEST_PARTS = (
    (
        rb"pyproject\.toml|setup\.cfg|Cargo\.toml",
        rb"^\[+(?:tool[.:])?(?:pytest|coverage|tox|test)\b.*(?:\n(?!\[).*)*",
    ),
    (
        rb"package\.json",
        rb'"(?:pre|post)?(?:test|check|lint)[^"\n]*"\s*:\s*"(?:[^"\\\n]|\\.)*"'
        rb'|^([ \t]+)"(?:jest|mocha|ava|c8|nyc)"\s*:\s*\{\s*\n(?:\1[ \t].*\n)*',
    ),
    (rb"(?:GNU)?[Mm]akefile|[Jj]ustfile", rb"^(?:test|check|lint)[\w-]*\s*:.*(?:\n[ \t].*)*"),
    (rb".*\.rs", rb"^#\[cfg\(test\)\]\s*\n.*(?:\n(?:[ \t].*|\r?$))*"),
)
_SKIPS = re.compile(
    rb"\b(?:skip(?:if|If|Unless|Test)?|xfail|expectedFailure|t\.Skip\w*|xit|xdescribe|xtest)\("
    rb"|\.(?:skip|xfail|only)\b|@(?:Disabled|Ignore)\b|#\[ignore|--(?:deselect|ignore)\b"
    rb"|collect_ignore|testPathIgnorePatterns|norecursedirs|addopts"
)
_SCRIPT = re.compile(rb"(?i)test|check|verify|lint|\bci\b")


async def altered_tests(git: Git, old: str, new: str, command: str | None) -> list[str]:
    """Compare two trees. A script that `command` names, such as `./check.sh`, counts as a test."""
    words = (os.path.normpath(word) for word in re.findall(r"[\w./-]+", command or ""))
    scripts = {word for word in map(os.fsencode, words) if _SCRIPT.search(os.path.basename(word))}

    def test_part(path: bytes) -> bytes | None:
        """Give the pattern for the file's tests: an empty one for all of it, or None."""
        if path in scripts or _TEST_FILE.search(path):
            return b""
        name = os.path.basename(path)
        return next((part for names, part in _TEST_PARTS if re.fullmatch(names, name)), None)

    changes = [
        (change, part)
        for change in await tree_changes(git, old, new, "-M")
        if change.status != "A" and (part := test_part(change.old.path)) is not None
    ]
    oids = (side.oid for change, _ in changes for side in (change.old, change.new))
    blobs = await scan_blobs(git, oids, _read_small)

    def is_altered(change: Change, part: bytes) -> bool:
        if change.status == "R" and not (part or _is_still_a_test(change)):
            return True
        before = blobs.get(change.old.oid)
        after = blobs.get(change.new.oid) if change.new.or_none() else b""
        if before is None or after is None:
            return change.old.oid != change.new.oid
        old_lines, new_lines = _lines(before, part), _lines(after, part)
        return bool(old_lines - new_lines or any(map(_SKIPS.search, new_lines - old_lines)))

    return [shown(change.old.path) for change, part in changes if is_altered(change, part)]


def _is_still_a_test(renamed: Change) -> bool:
    """Say whether a runner would find the file by its new name too."""
    old, new = renamed.old.path, renamed.new.path
    was_named, is_named = (bool(_TEST_FILE.search(os.path.basename(at))) for at in (old, new))
    return is_named or (not was_named and bool(_TEST_FILE.search(new)))


def _read_small(_: bytes, blocks: Iterator[bytes]) -> bytes | None:
    content = b""
    for block in blocks:
        if len(content := content + block) > _MOST_BYTES:
            return None
    return content


def _lines(content: bytes, part: bytes) -> Counter[bytes]:
    if part:
        content = b"\n".join(found[0] for found in re.finditer(part, content, re.MULTILINE))
    return Counter(filter(None, (line.rstrip(b", \t") for line in content.splitlines())))
