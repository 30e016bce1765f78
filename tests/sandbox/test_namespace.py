import os

import trio

from cic.sandbox.namespace import Namespace


async def test_a_cancel_while_a_sandbox_opens_still_releases_its_namespace():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with trio.CancelScope() as scope:
        scope.cancel()
        await Namespace([writer, os.dup(writer)], []).aclose()

    assert os.read(reader, 1) == b""  # The end of the file: no writer is left.
    os.close(reader)
