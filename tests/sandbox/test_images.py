import base64
import struct
import zlib

import pytest

from tests.support.permissive import ask
from tests.support.world import write


def png(red):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0)
    pixel = b"IDAT" + zlib.compress(bytes([0, red, 0, 0]))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixel, b"IEND")))


def sent(model, red):
    return str(model.requests[-1]["input"]).count(base64.b64encode(png(red)).decode())


def test_images_reach_the_model_once_and_stay_out_of_the_patch(world, in_process_server, model):
    write(world.repo, {"before, after.png": png(1)})
    write(world.home, {"Desktop/Screen Shot": png(2), "Desktop/later.png": png(3)})
    server, images = in_process_server(), ["before, after.png", "~/Desktop/Screen Shot"]
    first = ask(server, "codex_delegate", "echo new > new.txt", images=images)
    assert (sent(model, 1), sent(model, 2), first["patch"]["files"]) == (1, 1, ["new.txt"])

    later = str(world.home / "Desktop/later.png")
    second = ask(server, "codex_consult", follow_up=first["meta"]["job_id"], images=later)

    assert second["meta"]["session_id"] == first["meta"]["session_id"]
    assert [sent(model, red) for red in (1, 2, 3)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("missing.png", "is no readable file"),
        ("words.png", "is not a PNG"),
        ("half.png", "is cut short"),
        ("private/a.png", "is hidden"),
        ("link.png", "is hidden"),
        ("secrets/a.png", "is hidden"),
        ("~/.ssh/a.png", "is hidden"),
    ],
)
def test_a_bad_image_is_refused_before_spending(world, in_process_server, model, name, complaint):
    write(world.repo, {"words.png": "text", "private/a.png": png(1), "secrets/a.png": png(1)})
    write(world.repo, {"half.png": png(1)[:-20]})
    write(world.home, {".ssh/a.png": png(1)})
    (world.repo / "link.png").symlink_to("private/a.png")
    error = ask(in_process_server(deny_read="private"), "codex_consult", images=[name])["error"]

    assert (error["code"], error["details"]["field"]) == ("invalid_arguments", "images")
    assert complaint in error["message"]
    assert model.requests == []
