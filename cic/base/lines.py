"""Reading untrusted byte streams in bounded memory."""


class LineSplitter:
    """Turns chunks into lines, keeping only the first `limit` and last `tail` bytes of each."""

    def __init__(self, limit: int, tail: int = 0) -> None:
        self._limit, self._tail = limit, tail
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        first, *lines = chunk.split(b"\n")
        self._partial += first
        del self._partial[self._limit : max(0, len(self._partial) - self._tail)]
        if not lines:
            return []
        complete = [bytes(self._partial), *lines[:-1]]
        self._partial = bytearray(lines[-1])
        return complete


class Tail:
    """The last `limit` bytes of a stream."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._kept += chunk
        del self._kept[: -self._limit]

    @property
    def text(self) -> str:
        return self._kept.decode(errors="replace")
