#!/usr/bin/env python3
"""Tells which planted faults the campaigns in some out folders found, how soon, and what else they reported."""

import argparse
import json
import sys
import tomllib
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Finding:
    path: str
    kind: str
    service: str | None
    operation: str
    message: str
    seconds: float | None
    reproduced: bool


@dataclass(frozen=True)
class Fault:
    name: str
    marker: str
    operation: str | None

    def explains(self, finding: Finding) -> bool:
        return self.marker in finding.message and self.operation in (None, finding.operation)


@dataclass(frozen=True)
class Outcome:
    """What became of one fault. `seconds` is that of its earliest finding."""

    name: str
    found: bool
    seconds: float | None
    findings: int


@dataclass(frozen=True)
class Totals:
    """`findings_per_fault` is all findings, matched or not, over the faults that were found."""

    faults: int
    found: int
    findings: int
    unmatched: int
    reproduced: int
    findings_per_fault: float | None


@dataclass(frozen=True)
class Score:
    out: str
    faults: list[Outcome]
    unmatched: list[Finding]
    totals: Totals


class BadInput(Exception):
    """A file or folder that cannot be scored, and why."""


def read_faults(path: Path) -> list[Fault]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8"))["fault"]
        return [Fault(table["name"], table["marker"], table.get("operation")) for table in tables]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path} is no list of [[fault]] tables, each with a name and a marker: {error!r}") from error


def read_finding(path: Path) -> Finding:
    try:
        fields = json.loads(path.read_bytes())
        return Finding(
            path=str(path.parent),
            kind=fields["kind"],
            service=fields["service"],
            operation=fields["operation"],
            message=fields["message"],
            seconds=fields.get("found_after"),
            reproduced=fields["reproduced"],
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path} is no finding: {error!r}") from error


def read_findings(out: Path) -> list[Finding]:
    if not (out / "summary.json").is_file():
        raise BadInput(f"{out} has no summary.json. Name the folder that `spanfuzz run --out` wrote.")
    return [read_finding(path) for path in sorted(out.glob("findings/*/finding.json"))]


def outcome(fault: Fault, findings: list[Finding]) -> Outcome:
    own = [finding for finding in findings if fault.explains(finding)]
    seconds = min((finding.seconds for finding in own if finding.seconds is not None), default=None)
    return Outcome(fault.name, bool(own), seconds, len(own))


def score(out: Path, faults: list[Fault]) -> Score:
    findings = read_findings(out)
    outcomes = [outcome(fault, findings) for fault in faults]
    unmatched = [finding for finding in findings if not any(fault.explains(finding) for fault in faults)]
    found = sum(each.found for each in outcomes)
    totals = Totals(
        faults=len(faults),
        found=found,
        findings=len(findings),
        unmatched=len(unmatched),
        reproduced=sum(finding.reproduced for finding in findings),
        findings_per_fault=round(len(findings) / found, 2) if found else None,
    )
    return Score(str(out), outcomes, unmatched, totals)


def describe(result: Score) -> str:
    width = max((len(each.name) for each in result.faults), default=0)
    lines = [result.out, f"  {'fault':{width}}  found  seconds  findings"]
    for each in result.faults:
        seconds = "-" if each.seconds is None else f"{each.seconds:.1f}"
        lines.append(f"  {each.name:{width}}  {'yes' if each.found else 'no':5}  {seconds:>7}  {each.findings:8}")
    for finding in result.unmatched:
        # A service wrote this text, so it is escaped on its way to the terminal.
        what = f"{finding.kind} in {finding.service or 'the target'}, {finding.operation}: {finding.message[:100]}"
        lines += [f"  matches no fault: {finding.path}", f"    {what!r}"]
    totals = result.totals
    lines.append(
        f"  {totals.found} of {totals.faults} faults found; findings: {totals.findings}, unmatched: {totals.unmatched},"
        f" reproduced: {totals.reproduced}, per fault found: {totals.findings_per_fault or '-'}"
    )
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="+", type=Path, help="the out folder of a campaign; each is scored by itself")
    parser.add_argument(
        "--faults", type=Path, default=Path(__file__).with_name("faults.toml"), help="default: the shop's"
    )
    parser.add_argument("--json", action="store_true", help='print {"campaigns": [...]}')
    arguments = parser.parse_args()
    try:
        faults = read_faults(arguments.faults)
        scores = [score(out, faults) for out in arguments.out]
    except BadInput as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    if arguments.json:
        print(json.dumps({"campaigns": [asdict(each) for each in scores]}, indent=2))
    else:
        print("\n\n".join(map(describe, scores)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
