"""What the host shows of the tools costs context in every conversation, and is cut if long."""

import pytest

from cic.config import Settings
from cic.server.protocol import INSTRUCTIONS, listing
from cic.tools.table import offered


@pytest.mark.parametrize("wider", [{}, {"allow_hosts": "pypi.org", "mcp_servers": "tracker"}])
def test_the_list_is_small_and_no_text_would_be_cut(wider):
    listed = [listing(tool) for tool in offered(Settings(allow_apply=True, **wider))]

    assert (
        sum(len(tool.model_dump_json(exclude_none=True, by_alias=True)) for tool in listed)
        <= 13_500
    )
    assert max(map(len, [INSTRUCTIONS, *(tool.description for tool in listed)])) < 2048


def test_a_description_gives_the_configured_wait():
    consult = offered(Settings(timeout_seconds=45))[0]

    assert "After 45 s it runs on" in consult.description


def test_no_tool_is_read_only_if_a_setting_lets_it_act_outside_the_sandbox():
    def no_longer_read_only(**settings):
        usual = {tool.name for tool in offered(Settings()) if tool.read_only}
        hints = {tool.name: listing(tool).annotations for tool in offered(Settings(**settings))}
        return {n: hints[n].open_world_hint for n in usual if not hints[n].read_only_hint}

    assert no_longer_read_only(allow_hosts="pypi.org") == {"codex_delegate_dry_run": True}
    assert no_longer_read_only(mcp_servers="tracker") == {
        f"codex_{name}{form}": True
        for name in ("consult", "review_changes")
        for form in ("", "_async")
    }
