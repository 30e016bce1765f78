"""A run's result, or a dry run's plan, drawn for people."""

from collections.abc import Iterator, Sequence

from cic.cli.render_outcome import check_lines, outcome_lines
from cic.cli.render_review import confirmation_lines, earlier_lines, reviewed_lines
from cic.cli.text import Line, duration, labelled, line, markdown, verbatim
from cic.cli.wording import for_people
from cic.codex.rollout import open_command
from cic.contract.budget import Envelope
from cic.contract.headline import NOTHING, counted
from cic.store.patch_state import in_words

_MOST_LISTED = 30
_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red"}
_SEVERITY_STYLES = {"critical": "bold red", "high": "red", "medium": "yellow"}
_PLACES = {"in_file": " (outside the diff)", "not_found": " (no such place in this revision)"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_FILE_HEADERS = ("diff --git ", "--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null")


def listed(heading: str, items: Sequence[str], *, is_prose: bool = False) -> Iterator[Line]:
    if items:
        yield line((f"{heading}:", "bold"))
        for item in items[:_MOST_LISTED]:
            yield markdown(item, "  ") if is_prose else line(f"  {item}")
    if len(items) > _MOST_LISTED:
        yield line((f"  and {len(items) - _MOST_LISTED} more (--json lists them)", "dim"))


def _with_reasons(entries: Sequence[Envelope]) -> list[str]:
    def saved(entry: Envelope) -> str:
        return f", saved at {entry['saved_at']}" if entry.get("saved_at") else ""

    return [f"{e['path']} ({e['reason'].replace('_', ' ')}{saved(e)})" for e in entries]


def _what_was_sent(envelope: Envelope) -> Iterator[Line]:
    yield from listed("New files included", envelope.get("untracked_included", ()))
    yield from listed(
        "Not reviewed", _with_reasons(envelope.get("coverage", {}).get("omitted", ()))
    )
    yield from listed("Left out of the scratch copy", _with_reasons(envelope.get("left_out", ())))
    yield from listed("Not in the patch", _with_reasons(envelope.get("not_in_patch", ())))
    flags = envelope.get("meta", envelope)
    warnings = [*flags.get("security_warnings", ()), *flags.get("compat_warnings", ())]
    for note in filter(None, [*envelope.get("notes", ()), flags.get("truncation_hint"), *warnings]):
        yield line((for_people(note), "yellow"))


def answer_lines(envelope: Envelope) -> Iterator[Line]:
    yield from outcome_lines(envelope)
    if (
        envelope["ok"]
        and not envelope["headline"].endswith(NOTHING)
        and (verdict := envelope.get("verdict"))
    ):
        style = _VERDICT_STYLES.get(verdict, "bold yellow")
        yield line((verdict.upper(), style), (f"  confidence {envelope['confidence']}", "dim"))
    yield from reviewed_lines(envelope)
    if envelope.get("summary"):
        yield markdown(envelope["summary"])
    for finding in envelope.get("findings", ()):
        yield line()
        yield from _finding(finding)
        yield from confirmation_lines(finding)
    if envelope.get("summary") or envelope.get("findings"):
        yield line()
    yield from earlier_lines(envelope)
    for name in ("questions", "assumptions", "next_steps"):
        yield from listed(
            name.replace("_", " ").capitalize(), envelope.get(name, ()), is_prose=True
        )
    yield from diff_lines(envelope.get("diff") or "")
    if envelope.get("diff"):
        yield line()
    yield from _what_was_sent(envelope)
    yield from _patch(envelope)
    meta = envelope["meta"]
    tokens = f"{meta['usage']['total_tokens']:,} tokens" if meta.get("usage") else None
    facts = (f"job {meta['job_id'][:8]}", meta.get("model"), duration(meta["elapsed_ms"] / 1000))
    yield line((" · ".join(filter(None, (*facts, tokens))), "dim"))
    if command := open_command(meta["cwd"], meta.get("session_id")):
        yield verbatim((f"Open its thread in Codex: {command}", "dim"))


def diff_lines(diff: str) -> Iterator[Line]:
    for text in diff.split("\n")[:-1]:
        style = "bold" if text.startswith(_FILE_HEADERS) else _DIFF_STYLES.get(text[:1], "")
        yield verbatim((text, style))


def _finding(finding: Envelope) -> Iterator[Line]:
    severity, first = finding["severity"], finding.get("line") or 0
    place = ":".join(str(part) for part in (finding.get("file"), first) if part)
    doubt = _PLACES.get(finding.get("location", ""), "") if place else ""
    yield line(
        (severity.upper(), _SEVERITY_STYLES.get(severity, "blue")),
        (f"  {place}" if place else "", "cyan"),
        (doubt, "yellow"),
        (f"  {finding['title']}", "bold"),
        (f"  {finding['id']}" if finding.get("id") else "", "dim"),
    )
    for row in (finding.get("excerpt") or "").splitlines():
        number = row.split(maxsplit=1)[0] if row.strip() else ""
        is_meant = number.isdigit() and first <= int(number) <= max(
            first, finding.get("line_end") or 0
        )
        yield verbatim((f"{'>' if is_meant else ' '}{row}", "" if is_meant else "dim"))
    if finding["evidence"]:  # It quotes code, so it stays as typed.
        yield labelled("  evidence ", finding["evidence"].strip())
    for name, label in (("risk", "risk"), ("recommendation", "fix")):
        if finding[name]:
            yield markdown(finding[name].strip(), f"  {label:<9}")


def _patch(envelope: Envelope) -> Iterator[Line]:
    if check := envelope.get("verification"):
        yield from check_lines(check)
    if patch := envelope.get("patch"):
        count = patch.get("files_count", len(patch["files"]))
        kind = "Partial patch" if patch["partial"] else "Patch"
        size = (f"{kind} of {counted(count, 'file')}", "bold")
        job, state = envelope["meta"]["job_id"][:8], patch["state"]
        if state == "applied":
            yield line(size, f", applied. `cic apply {job} --undo` takes it back.")
            return
        fit = "applies cleanly" if patch["applies_cleanly"] else "conflicts with your files"
        yield line(size, f", {fit}:" if state == "pending" else f", {in_words(state)}; {fit}:")
        command = "apply" if patch["applies_cleanly"] else "delegate --follow-up"
        yield line(f"  cic {command} {job}")
    elif "diff" in envelope:
        is_idle = not envelope.get("not_in_patch")
        yield line("No patch: nothing was changed." if is_idle else "No patch.")


def plan_lines(plan: Envelope) -> Iterator[Line]:
    yield line(("Dry run", "bold"), f": nothing was sent. Prompt: {plan['prompt_bytes']:,} bytes.")
    if tree := plan.get("worktree_plan"):
        head = (
            f"{tree['head_commit'][:8]} {tree['head_subject']}"
            if tree["head_commit"]
            else "nothing"
        )
        yield line(
            f"Starts from {head}: {tree['tracked_files']:,} tracked files, "
            f"{tree['uncommitted_tracked_files']:,} with uncommitted edits."
        )
        yield from listed("Dependencies lent", tree["dependency_dirs"])
        if tree["note"]:
            yield line((tree["note"], "yellow"))
    else:
        size, passes = plan["context_summary"], plan["coverage"]["passes_needed"]
        yield line(
            f"Would review {plan['reviewed']['name']}: {counted(size['files_changed'], 'file')}, "
            f"+{size['lines_added']:,} -{size['lines_removed']:,}."
            + f" All of it needs --max-passes {passes}."
            * (passes > 1)
        )
        yield from listed("Secrets masked in", plan["redacted_paths"])
    yield from _what_was_sent(plan)
    if check := plan.get("verification"):
        yield from check_lines(check)
