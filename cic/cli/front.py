"""The front: the process that the host starts and later kills, while jobs run on behind it.

Claude Code sends INT, TERM and KILL to that one pid within half a second.
"""

import contextlib
import os
import signal
import sys

INTERRUPTED = 130  # A shell's status for SIGINT.


class Front:
    """The supervisor's handle on its front."""

    def __init__(self, lifeline: int, exit_pipe: int) -> None:
        self.lifeline = lifeline  # Becomes readable when the front is dead.
        self._exit_pipe: int | None = exit_pipe

    def cause_of_death(self) -> str:
        last_words = os.read(self.lifeline, 1)
        return signal.Signals(last_words[0]).name if last_words else "the front process has ended"

    def dismiss(self, status: int) -> None:
        """Let go of stdio, and have the front exit with `status`."""
        if self._exit_pipe is None:
            return
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError):
                stream.flush()
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(null, descriptor)
        os.close(null)
        with contextlib.suppress(BrokenPipeError):
            os.write(self._exit_pipe, bytes([status]))
        os.close(self._exit_pipe)
        self._exit_pipe = None


def stop_signals() -> list[signal.Signals]:
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])]


def fork_front() -> Front:
    """Returns only in the child, which has a session of its own. The parent just waits."""
    lifeline, held_by_front = os.pipe()
    awaited_by_front, exit_pipe = os.pipe()
    if os.fork() == 0:
        os.setsid()
        os.close(held_by_front)
        os.close(awaited_by_front)
        return Front(lifeline, exit_pipe)
    os.close(exit_pipe)

    def die(number: int, _: object) -> None:
        os.write(held_by_front, bytes([number]))
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    for number in stop_signals():
        signal.signal(number, die)
    status = os.read(awaited_by_front, 1)
    os._exit(status[0] if status else 1)
