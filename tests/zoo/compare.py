"""Compares the host with a delegate in each mode, and reports the differences."""

import sys
from dataclasses import dataclass

from tests.zoo.runs import Run, in_delegate, on_host

_TIME_FACTOR, _TIME_ALLOWANCE = 1.2, 1.0


@dataclass(frozen=True)
class Comparison:
    mode: str
    host: Run
    host_broken: Run
    delegate: Run
    delegate_broken: Run
    changed: list[str]
    """The user's paths that the two delegates made, changed or removed."""

    @property
    def agrees(self):
        return all(delegate.agrees_with(host) for _, host, delegate in self._pairs)

    @property
    def passes_broken_code(self):
        return self.delegate_broken.exit_code == 0

    @property
    def is_fault(self):
        """`plain` may do less than the host, but must give a result, and not mislead or write."""
        if self.passes_broken_code or self.changed:
            return True
        if self.mode == "mounted":
            return not self.agrees
        return any(delegate.exit_code is None for _, _, delegate in self._pairs)

    @property
    def _pairs(self):
        return [
            ("intact", self.host, self.delegate),
            ("broken", self.host_broken, self.delegate_broken),
        ]

    @property
    def verdict(self):
        if self.passes_broken_code:
            return "**PASSES ON BROKEN CODE**"
        if self.changed:
            return "**CHANGES THE USER'S FILES**"
        for code, host, delegate in self._pairs:
            if not delegate.agrees_with(host):
                return f"differs on {code} code: {_outcome(delegate)}"
        return "agrees"

    @property
    def times(self):
        if not self.agrees:
            return ""
        run = self.delegate
        is_slow = run.seconds > _TIME_FACTOR * self.host.seconds + _TIME_ALLOWANCE
        return f"{run.seconds:.1f} ({run.delegate_seconds:.1f}){' **slow**' if is_slow else ''}"

    def details(self):
        for code, host, delegate in self._pairs:
            if not delegate.agrees_with(host):
                yield f"On {code} code, the host: {_outcome(host)}"
                yield f"The delegate: {_outcome(delegate)}\n{delegate.output}"
        if self.changed:
            yield "\n  ".join([f"{len(self.changed)} paths changed:", *self.changed[:20]])


def _outcome(run):
    ending = {None: "no result", 124: "timed out"}.get(run.exit_code, f"exit {run.exit_code}")
    return ", ".join(filter(None, [ending, run.counts]))


def _row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _say(*lines):
    print(*lines, sep="\n", file=sys.stderr)


def _compare_modes(home, project, modes, host, host_broken):
    limit = round(20 + 5 * host_broken.seconds)
    before = home.listing()
    for mode in modes:
        runs = [in_delegate(home, project, mode, limit=limit, broken=b) for b in (False, True)]
        after = home.listing()
        changed = sorted({path for path, _ in before.items() ^ after.items()})
        before = after
        yield Comparison(mode, host, host_broken, *runs, changed)


def compare(home, projects, modes):
    """Prints progress to stderr and the table to stdout. Returns whether all is well."""
    titles = ["project", "what runs", "host", "host, s"]
    titles += [title for mode in modes for title in (f"`{mode}`", "suite (delegate), s")]
    rows, faults = [_row(*titles), _row(*["---"] * len(titles))], []
    for project in projects:
        host, broken = on_host(home, project)
        _say(f"== {project.name}, host: {_outcome(host)}; broken: {_outcome(broken)}")
        if host.exit_code != 0 or not host.counts or broken.exit_code == 0:
            _say("The host must pass with counts, then fail.", host.output, broken.output)
            faults.append(f"{project.name} (host)")
            continue
        cells = [project.name, project.about, host.counts, f"{host.seconds:.1f}"]
        for found in _compare_modes(home, project, modes, host, broken):
            _say(f"== {project.name}, {found.mode}: {found.verdict} {found.times}")
            for detail in found.details():
                _say(detail)
            cells += [found.verdict, found.times]
            if found.is_fault:
                faults.append(f"{project.name} ({found.mode})")
        rows.append(_row(*cells))
    print(*rows, sep="\n", flush=True)
    if faults:
        _say(f"Failed: {', '.join(faults)}")
    return not faults
