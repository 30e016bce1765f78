"""What the server says of itself, derived from the tools that it offers."""

from typing import get_args

from cic import __version__
from cic.contract import results
from cic.contract.common import Scope
from cic.tools.call import Tool

SERVER_NAME = "codex-in-claude"
ERROR_RESOURCE = "codex://error-envelope"


def capabilities(tools: list[Tool]) -> results.Capabilities:
    can_apply = any(tool.destructive for tool in tools)
    return results.Capabilities(
        name=SERVER_NAME,
        version=__version__,
        active_tools=[tool.name for tool in tools if tool.spends],
        free_tools=[tool.name for tool in tools if not tool.spends],
        tool_details=[_detail(tool) for tool in tools],
        tiers=["consult", "propose", "apply"] if can_apply else ["consult", "propose"],
        sandboxes=["read-only", "workspace-write"],
        scope=["second opinions", f"reviews of: {', '.join(get_args(Scope))}", "tasks, as patches"],
        negative_scope=[
            "No run changes your repository, commits or pushes.",
            "Codex's commands reach no other host, but for a delegate's ALLOW_HOSTS.",
            "No run bypasses Codex's sandbox.",
        ],
        prerequisites=["the codex CLI, logged in", "git 2.32 or newer", "Linux or macOS"],
        deprecation_policy="A breaking change comes with its upgrade step in CHANGELOG.md.",
        error_envelope_resource=ERROR_RESOURCE,
    )


def _detail(tool: Tool) -> results.ToolDetail:
    fields = tool.request.model_fields
    return results.ToolDetail(
        name=tool.name,
        cost="active" if tool.spends else "free",
        stability="experimental" if tool.background or "_job_" in tool.name else None,
        use_when=tool.description,
        required_params=[name for name, field in fields.items() if field.is_required()],
        key_optional_params=[name for name, field in fields.items() if not field.is_required()],
        returns=", ".join(tool.result.model_fields),
        error_codes=tool.error_codes,
        async_lifecycle=results.AsyncLifecycle() if tool.background else None,
    )
