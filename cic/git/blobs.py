"""Reading many blobs through one git process, a block at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from cic.base.tasks import in_thread, together
from cic.git.command import Git

_BLOCK = 2**18


async def scan_blobs[T](
    git: Git, oids: Iterable[bytes], visit: Callable[[bytes, Iterator[bytes]], T]
) -> dict[bytes, T]:
    """`visit(oid, blocks)` of each blob that this clone has. It runs in a thread."""
    request = b"".join(oid + b"\n" for oid in dict.fromkeys(oids))
    results: dict[bytes, T] = {}
    if not request:
        return results
    reading, writing = os.pipe()
    with open(reading, "rb") as source, open(writing, "wb") as sink:

        async def produce() -> None:
            with sink:
                await git("cat-file", "--batch", "--buffer", stdin=request, stdout=sink)

        def consume() -> None:
            for header in source:
                fields = header.split()
                if len(fields) == 3:  # Or "OID missing".
                    blocks = _blocks(source, int(fields[2]))
                    results[fields[0]] = visit(fields[0], blocks)
                    for _ in blocks:
                        pass
                    source.read(1)

        await together(produce, lambda: in_thread(consume))
    return results


def _blocks(source: BinaryIO, size: int) -> Iterator[bytes]:
    while block := source.read(min(size, _BLOCK)):
        size -= len(block)
        yield block
