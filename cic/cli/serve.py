"""`cic serve`."""

import sys

from cic.actors.services import Services
from cic.cli.front import Front
from cic.cli.session import run_session
from cic.config import Configuration
from cic.server.stdio import serve


def serve_mcp(front: Front) -> None:
    async def command(services: Services, configuration: Configuration) -> int:
        await serve(services, configuration)
        return 0

    sys.exit(run_session(command, front, advice="Reconnect with /mcp."))
