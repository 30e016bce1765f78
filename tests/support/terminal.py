"""A command on a pseudo-terminal."""

import contextlib
import os
import subprocess
import threading

from tests.support.world import until


class Terminal:
    def __init__(self, argv, *, cwd, env, columns=120):
        self._master, slave = os.openpty()
        self.output = b""
        env = env | {"TERM": "xterm-256color", "COLUMNS": str(columns)}
        env = {"PAGER": "cat"} | env
        self.process = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=slave, stdout=slave, stderr=slave, start_new_session=True
        )
        os.close(slave)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while chunk := os.read(self._master, 65536):
                self.output += chunk
        os.close(self._master)

    def expect(self, text):
        until(lambda: text.encode() in self.output)

    def finish(self):
        status = self.process.wait(30)
        self._reader.join(10)
        return status
