"""Compares the findings of one campaign with the sites of the 500s and panics in the service's own log.

The campaign runs with --disposable on a fresh instance. Each finding is then replayed on a second fresh instance, and
what that instance logs says which site the finding is about. Flags that are not known here go to the campaign. SPANFUZZ
names the binary.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from large import Instance, build_and_isolate, fresh_instance, run_tool, tool_command
from rig import SPANFUZZ, Command
from service_log import READERS, Failure, Line, Reader

# A campaign may use this long after its time to finish its confirmations.
CLOSING_SECONDS = 30


@dataclass
class Graded:
    folder: Path
    finding: dict[str, Any]
    replays: bool = False
    site: Line | None = None

    @property
    def location(self) -> Line | None:
        location = self.finding["location"]
        return Line(location["file"], location["line"]) if location else None

    def is_located(self, reader: Reader) -> bool:
        if self.site is None or self.location is None:
            return False
        return self.location == self.site or reader.function(self.location) == (reader.function(self.site) or "")


def read_log(instance: Instance, start: int = 0) -> str:
    # A service may log after it has responded, and one more request gives it the time.
    try:
        instance.get(instance.settings["url"] + "/favicon.ico").close()
    except HTTPError as error:
        error.close()
    with (instance.folder / "service.log").open("rb") as log:
        log.seek(start)
        return log.read().decode(errors="replace")


def replay(instance: Instance, reader: Reader, graded: Graded) -> bool:
    """Returns whether the same fault shows. It also sets the site, if the service logs one."""
    start = (instance.folder / "service.log").stat().st_size
    command: Command = [SPANFUZZ, "replay", graded.folder, "--config", instance.config, "--disposable"]
    ran = subprocess.run(command, env=os.environ | instance.credentials, capture_output=True, text=True, check=False)
    with (instance.folder / "replay.log").open("a") as log:
        log.write(f"== {graded.folder.name}\n{ran.stdout}{ran.stderr}")
    fails = "\nit still fails: " in ran.stdout
    sites = [failure.site for failure in reader.failures(read_log(instance, start))]
    if fails and sites:
        # Its earlier steps, and the removal of its objects, may fail too.
        graded.site = graded.location if graded.location in sites else sites[-1]
    return fails


def failures_of_campaign(out: Path) -> list[Graded]:
    """The findings that the log can say something about. It has no site for a hang or a logged error in a success."""
    every = [Graded(path.parent, json.loads(path.read_text())) for path in sorted(out.glob("findings/*/finding.json"))]
    print("findings:", dict(Counter(it.finding["kind"] for it in every)))
    return [it for it in every if it.finding["kind"] in ("server-error", "panic")]


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "none"


def report(failures: list[Failure], findings: list[Graded], reader: Reader) -> None:
    logged = Counter(failure.site for failure in failures)
    messages = {failure.site: failure.message for failure in reversed(failures)}
    for site in sorted(logged):
        print(f"{site}, logged {logged[site]} times: {messages[site][:120]}")
        for it in (it for it in findings if it.site == site):
            print(f"    {describe(it, reader)}")
    print("findings without a site in the campaign's log:")
    for it in (it for it in findings if it.site not in logged):
        print(f"    {describe(it, reader)}")

    with_site = [it for it in findings if it.site in logged]
    reported = {it.site for it in with_site}
    reproduced = [it for it in findings if it.finding["reproduced"]]
    print("sites reported:", share(len(reported), len(logged)))
    print(
        f"findings per reported site: {len(with_site)} / {len(reported)} = {len(with_site) / (len(reported) or 1):.2f}"
    )
    print("located in the site's function:", share(sum(it.is_located(reader) for it in with_site), len(with_site)))
    print("replay on a fresh instance:", share(sum(it.replays for it in findings), len(findings)))
    print("  of those marked as reproduced:", share(sum(it.replays for it in reproduced), len(reproduced)))


def describe(graded: Graded, reader: Reader) -> str:
    remarks = {
        f"located at {graded.location}": not graded.is_located(reader),
        "not reproduced": not graded.finding["reproduced"],
        "does not replay": not graded.replays,
    }
    said = [remark for remark, applies in remarks.items() if applies]
    return ", ".join([f"{graded.folder.name} {graded.finding['operation']}", *said])


def grade(target: str, folder: Path, seconds: int, flags: list[str]) -> None:
    reader = READERS[target]()
    first, second = folder / "campaign", folder / "replay"
    first.mkdir(parents=True)
    second.mkdir()
    with fresh_instance(target, first) as instance:
        run_tool(instance, [*tool_command(instance, "disposable", seconds), *flags], seconds + CLOSING_SECONDS)
        failures = list(reader.failures(read_log(instance)))
        findings = failures_of_campaign(first / "out")
        # Those that need this instance's data would otherwise have no site.
        for graded in findings:
            if not graded.finding["reproduced"]:
                replay(instance, reader, graded)
    with fresh_instance(target, second) as instance:
        for graded in findings:
            graded.replays = replay(instance, reader, graded)
    logged = {failure.site for failure in failures}
    for graded in findings:
        if graded.site is None and graded.location in logged:
            graded.site = graded.location
    report(failures, findings, reader)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench grade", description=__doc__, allow_abbrev=False)
    parser.add_argument("target", choices=READERS)
    parser.add_argument("--seconds", type=int, default=300, help="of the campaign; default: 300")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the logs and the out folder in this new folder")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments, flags = parser.parse_known_args()
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} already exists; give --keep another folder")
    build_and_isolate(arguments.target, arguments.inside)

    with tempfile.TemporaryDirectory() as work:
        grade(arguments.target, (arguments.keep or Path(work)).resolve(), arguments.seconds, flags)


if __name__ == "__main__":
    main()
