"""An apply, an undo or a discard, drawn for people."""

from collections.abc import Iterator

from cic.cli.render_run import listed
from cic.cli.text import Line, line
from cic.contract.budget import Envelope


def applied_lines(done: Envelope) -> Iterator[Line]:
    job, root, branch = done["job_id"][:8], done["root"], done["branch"]
    if done["state"] == "discarded":
        yield line(f"Discarded job {job}.")
    elif done["undone"] and branch:
        yield line(f"Deleted the branch {branch}, which was at {done['commit'][:12]}.")
    elif done["undone"] and not done["files"]:
        yield line(f"The edits of job {job} were gone already; nothing was changed.")
    elif done["undone"]:
        yield from listed(f"Undid job {job} in {root}", done["files"])
    elif done["already_applied"]:
        yield line(f"Already applied, from job {job}; nothing was changed.")
    elif branch:
        yield from listed(
            f"Committed job {job} as {done['commit'][:12]} on {branch}", done["files"]
        )
    else:
        yield from listed(f"Applied in {root}, unstaged, from job {job}", done["files"])
    if done["state"] == "partly_applied":
        yield from listed("Still pending", done["pending"])
    for note in done["notes"]:
        yield line((note, "yellow"))
