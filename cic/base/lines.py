"""Reading untrusted byte streams in bounded memory."""


class LineSplitter:
    """Turns chunks into lines, keeping only the first `limit` bytes of each."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        first, *lines = chunk.split(b"\n")
        self._partial += first[: max(0, self._limit - len(self._partial))]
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
