"""One process's life: settings, logging and signals around the supervisor."""

import contextlib
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable

import trio

from cic import __version__
from cic.actors.job import Shutdown
from cic.actors.mailbox import Gone
from cic.actors.services import Services
from cic.actors.supervisor import supervise
from cic.base.tasks import first_error
from cic.cli.front import INTERRUPTED, Front, stop_signals
from cic.config import Configuration
from cic.logs import start_logging
from cic.secrets.redact import sanitize
from cic.store.store import Store

log = logging.getLogger(__name__)

CRASHED = 70

Command = Callable[[Services, Configuration], Awaitable[int]]


def run_session(command: Command, front: Front | None = None, advice: str = "") -> int:
    """Run the command and return its exit status. With a `front`, background jobs outlive it."""
    gc.freeze()
    gc.enable()
    sys.setswitchinterval(0.0005)  # Python work in a thread must not stall the event loop.
    configuration = Configuration(os.environ)
    start_logging(configuration)
    services = Services(configuration.settings, Store(configuration.settings.state_dir))

    def report(crash: Exception) -> int:
        log.debug("crash", exc_info=crash)
        cause = " ".join(sanitize(f"{type(crash).__name__}: {crash}", 500).split())
        log.critical("cic %s crashed: %s. %s", __version__, cause, advice)
        return CRASHED

    async def attend(scope: trio.CancelScope) -> int:
        status = 0 if front else INTERRUPTED
        try:
            with first_error(), scope:
                status = await command(services, configuration)
        except Exception as crash:
            status = report(crash)
        if front:
            front.dismiss(status)
        return status

    async def main() -> int:
        scope = trio.CancelScope()
        async with trio.open_nursery() as watchers:
            await watchers.start(_watch_signals, services, scope)
            if front:
                watchers.start_soon(_watch_front, front, scope)
            status = await supervise(services, lambda: attend(scope))
            watchers.cancel_scope.cancel()
        return status

    try:
        with first_error():
            return trio.run(main)
    except Exception as crash:
        return report(crash)


async def _watch_signals(
    services: Services,
    command: trio.CancelScope,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """The host signals only the front. A signal to this process means: stop everything."""
    with trio.open_signal_receiver(*stop_signals()) as signals:
        task_status.started()
        async for number in signals:
            log.info("shutting down: %s", signal.Signals(number).name)
            command.cancel()
            with contextlib.suppress(Gone):
                await services.jobs.ask(Shutdown(everything=True))


async def _watch_front(front: Front, command: trio.CancelScope) -> None:
    await trio.lowlevel.wait_readable(front.lifeline)
    log.info("shutting down: %s", front.cause_of_death())
    command.cancel()
