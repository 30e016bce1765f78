"""What the host shows of the tools costs context in every conversation, and is cut if long."""

from cic.config import Settings
from cic.server.protocol import INSTRUCTIONS, listing
from cic.tools.table import offered


def test_the_list_is_small_and_no_text_would_be_cut():
    listed = [listing(tool) for tool in offered(Settings(allow_apply=True))]

    assert (
        sum(len(tool.model_dump_json(exclude_none=True, by_alias=True)) for tool in listed)
        <= 13_500
    )
    assert max(map(len, [INSTRUCTIONS, *(tool.description for tool in listed)])) < 2048
