"""Measures how much of a large real service a tool reaches from the API description alone.

Each run has a fresh instance, in a network namespace with only loopback. For every tool, operations are counted from
the service's access log and edges from the agent's total. Flags that are not known here go to the tool. SPANFUZZ names
the binary.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from string import Template
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import access_log
from rig import HERE, PEER_ENVIRONMENT, SPANFUZZ, Command, restart_isolated, run, schemathesis_command

TOOLS = ("disposable", "defaults", "schemathesis")
START_SECONDS = 300
# How long a tool may overrun its time before it is interrupted, as in `spanfuzz experiment`.
OVERTIME_SECONDS = 10
# With these, Schemathesis could lock out its own user. Gitea itself refuses to let an administrator delete their own
# account, a token outlives a rename, and deleting a token takes the password.
SELF_DESTRUCTIVE = {"gitea": ["PATCH /admin/users/{username}"], "flowable": []}

Figures = dict[str, float]


@dataclass
class Instance:
    target: str
    folder: Path
    settings: dict[str, Any]
    credentials: dict[str, str] = field(default_factory=dict)
    description: dict[str, Any] = field(default_factory=dict)

    @property
    def config(self) -> Path:
        return HERE.parent / self.target / "spanfuzz.toml"

    def headers(self) -> dict[str, str]:
        headers = self.settings.get("auth", {}).get("headers", {})
        return {name: Template(value).substitute(self.credentials) for name, value in headers.items()}

    def get(self, url: str) -> Any:
        return build_opener(ProxyHandler({})).open(Request(url, headers=self.headers()), timeout=120)


def stop(process: subprocess.Popen[bytes], first: signal.Signals) -> None:
    """Ends a process that has its own session, and everything that it has started."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, first)
        process.wait(20)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def await_description(instance: Instance, service: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while service.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), instance.get(instance.settings["seeds"]) as response:
            instance.description = json.load(response)
            (instance.folder / "description.json").write_text(json.dumps(instance.description, indent=1))
            return
        time.sleep(0.5)
    sys.exit(f"error: {instance.target} did not start")


@contextmanager
def fresh_instance(target: str, folder: Path) -> Iterator[Instance]:
    source = HERE.parent / target
    settings = tomllib.loads((source / "spanfuzz.toml").read_text())
    # The description is public, and the credentials do not exist until the service is up.
    instance = Instance(target, folder, settings | {"auth": {}})
    with tempfile.NamedTemporaryFile("r") as credentials, (folder / "service.log").open("w") as log:
        files = {"CREDENTIALS": credentials.name, "ACCESS_LOG": str(folder / "access.log")}
        environment = os.environ | files | {"SPANFUZZ_TOTAL": "1"}
        service = subprocess.Popen([source / "start"], env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            await_description(instance, service)
            instance.settings = settings
            instance.credentials = dict(line.strip().split("=", 1) for line in credentials)
            yield instance
        finally:
            stop(service, signal.SIGTERM)


def tool_command(instance: Instance, tool: str, seconds: int) -> Command:
    if tool != "schemathesis":
        command: Command = [SPANFUZZ, "run", "--config", instance.config, "--out", "out", "--time", f"{seconds}s"]
        return [*command, "--disposable"] if tool == "disposable" else command
    url = instance.settings["url"] + access_log.base_path(instance.description)
    command = schemathesis_command(instance.folder / "description.json", url, seconds)
    for name, value in instance.headers().items():
        command += ["--header", f"{name}: {value}"]
    for operation in SELF_DESTRUCTIVE[instance.target]:
        command += ["--exclude-name", operation]
    return command


def run_tool(instance: Instance, command: Command, seconds: int) -> float:
    """Returns the seconds that it took."""
    environment, started = os.environ | PEER_ENVIRONMENT | instance.credentials, time.monotonic()
    with (instance.folder / "tool.log").open("w") as log:
        tool = subprocess.Popen(
            command, cwd=instance.folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                if tool.wait(seconds + OVERTIME_SECONDS) not in (0, 1):
                    print(f"  warning: the tool ended with code {tool.returncode}; see tool.log")
        finally:
            stop(tool, signal.SIGINT)
    return time.monotonic() - started


def edges(instance: Instance) -> Figures:
    try:
        total = run([SPANFUZZ, "total", "--json", "--agent", instance.settings["agent"]], instance.folder)
    except subprocess.CalledProcessError:
        print("  warning: the agent is unreachable, so this run has no count of edges; see service.log")
        return {}
    return {"edges": sum(json.loads(total)["edges"].values())}


def gitea_objects(instance: Instance) -> dict[str, int]:
    """What exists besides the administrator. It is empty if the administrator's token no longer works."""
    lists = {"repositories": "repos/search", "users": "admin/users", "organisations": "admin/orgs"}
    found = {}
    for kind, path in lists.items():
        try:
            with instance.get(f"{instance.settings['url']}/api/v1/{path}?limit=1") as response:
                found[kind] = int(response.headers["X-Total-Count"]) - (kind == "users")
        except OSError as error:
            print(f"  warning: the administrator can no longer list {kind}: {error}")
            return {}
    return found


def clean_up(instance: Instance) -> Figures:
    command: Command = [SPANFUZZ, "cleanup", "--config", instance.config, "--out", instance.folder / "out"]
    with (instance.folder / "cleanup.log").open("w") as log:
        subprocess.run(command, env=os.environ | instance.credentials, stdout=log, stderr=log, check=False)
    return {f"{kind} after cleanup": left for kind, left in gitea_objects(instance).items()}


def measure(instance: Instance, tool: str, seconds: int, flags: list[str]) -> Figures:
    took = run_tool(instance, [*tool_command(instance, tool, seconds), *flags], seconds)
    reached = edges(instance)
    counts = access_log.count(instance.description, instance.folder / "access.log")
    (instance.folder / "operations.tsv").write_text(counts.table())
    figures: Figures = {
        "operations described": len(counts.operations),
        "sent": sum(bool(it.statuses) for it in counts.operations),
        "with a 2xx": sum(it.succeeded() for it in counts.operations),
        **reached,
        "requests": counts.requests(),
        "seconds": round(took),
    }
    if instance.target == "gitea":
        figures |= gitea_objects(instance)
    return figures


def line(figures: Figures) -> str:
    return ", ".join(f"{value:,.0f} {name}" for name, value in figures.items())


def build_and_isolate(target: str, is_inside: bool) -> None:
    """Builds the target and restarts the script in a network of its own. It returns only there."""
    if not is_inside:
        if "/" in SPANFUZZ:
            os.environ["SPANFUZZ"] = os.path.abspath(SPANFUZZ)
        run([HERE.parent / target / "build"])
        restart_isolated()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench large", description=__doc__, allow_abbrev=False)
    parser.add_argument("target", choices=SELF_DESTRUCTIVE)
    parser.add_argument(
        "--tool", choices=TOOLS, default=TOOLS[0], help="spanfuzz with --disposable (default) or without, or its peer"
    )
    parser.add_argument("--seconds", type=int, default=300, help="of each run; default: 300")
    parser.add_argument("--runs", type=int, default=3, help="run N has the seed N, unless --seed is given; default: 3")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each run's logs, out folder and operations.tsv")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments, flags = parser.parse_known_args()
    if arguments.seconds < 1 or arguments.runs < 1:
        parser.error("--seconds and --runs must be at least 1")
    target, tool = arguments.target, arguments.tool
    if tool == "schemathesis" and not arguments.inside:
        run([HERE / "install-schemathesis"])
    build_and_isolate(target, arguments.inside)

    runs: list[Figures] = []
    with tempfile.TemporaryDirectory() as work:
        for number in range(1, arguments.runs + 1):
            folder = (arguments.keep or Path(work)).resolve() / f"{target}-{tool}-{number}"
            try:
                folder.mkdir(parents=True)
            except FileExistsError:
                parser.error(f"{folder} already exists; give --keep another folder")
            seed = [] if any(flag.split("=")[0] == "--seed" for flag in flags) else ["--seed", str(number)]
            with fresh_instance(target, folder) as instance:
                figures = measure(instance, tool, arguments.seconds, seed + flags)
                if (target, tool) == ("gitea", "defaults"):
                    figures |= clean_up(instance)
            (folder / "figures.json").write_text(json.dumps(figures, indent=1) + "\n")
            runs.append(figures)
            print(f"{target}, {tool}, run {number}: {line(runs[-1])}", flush=True)
    # A figure that some run lacks has no median, since leaving out the bad runs would flatter it.
    medians = {name: median(it[name] for it in runs) for name in runs[0] if all(name in it for it in runs)}
    print(f"{target}, {tool}, median of {len(runs)}: {line(medians)}")


if __name__ == "__main__":
    main()
