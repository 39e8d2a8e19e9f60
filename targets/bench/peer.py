"""Fuzzes Alertmanager from its own API description alone, with spanfuzz and with Schemathesis.

Each gets a fresh instance of the same instrumented build, in a network namespace that has only loopback. The agent
counts the edges of all traffic. A fault is a place where the service's log shows a panic, or an operation that
answered with a server error, so both are judged alike.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "targets/alertmanager"
TOOLS = ROOT / "target/tools/peer"
SPANFUZZ = os.environ.get("SPANFUZZ", str(ROOT / "target/release/spanfuzz"))
SCHEMATHESIS = "schemathesis==4.32.5"
MODULE = "github.com/prometheus/alertmanager"
PORT, AGENT = 9093, "127.0.0.1:7701"
URL = f"http://127.0.0.1:{PORT}"

# Alertmanager answers 503 to more reads at once.
IN_FLIGHT = 8

Command = list[str | Path]
Statuses = dict[str, Counter[int]]


def output(command: Command, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def prepare() -> Path:
    """Does all that needs the network, and gives the description."""
    if not (TOOLS / "bin/st").exists():
        output([sys.executable, "-m", "venv", TOOLS], ROOT)
        output([TOOLS / "bin/pip", "install", "--quiet", SCHEMATHESIS], ROOT)
    subprocess.run([TARGET / "build"], check=True, env=os.environ | {"SPANFUZZ": SPANFUZZ})
    return Path(output(["go", "list", "-m", "-f", "{{.Dir}}", MODULE], TARGET)) / "api/v2/openapi.yaml"


@contextmanager
def alertmanager(log: Path) -> Iterator[None]:
    settings = os.environ | {"SPANFUZZ_TOTAL": "1"}
    with log.open("w") as file, subprocess.Popen([TARGET / "start"], env=settings, stderr=file) as process:
        try:
            while not is_listening():
                if process.poll() is not None:
                    raise SystemExit(f"Alertmanager did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield
        finally:
            process.kill()


def is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def fuzz(command: Command, work: Path, result: Path) -> str:
    """Runs a fuzzer, which exits with 1 if it has found something, and gives the file that it wrote."""
    ran = subprocess.run(command, cwd=work, check=False, capture_output=True, text=True)
    if ran.returncode not in (0, 1) or not result.exists():
        raise SystemExit(f"{command[0]} failed:\n{ran.stdout}{ran.stderr}")
    return result.read_text()


def spanfuzz(description: Path, seconds: int, work: Path) -> Statuses:
    command: Command = [SPANFUZZ, "run", "--url", URL, "--agent", AGENT, "--seeds", description, "--out", "out"]
    command += ["--time", f"{seconds}s", "--in-flight", str(IN_FLIGHT)]
    operations = json.loads(fuzz(command, work, work / "out/summary.json"))["operations"]
    return {name: Counter({int(key): n for key, n in it["statuses"].items()}) for name, it in operations.items()}


def schemathesis(description: Path, seconds: int, work: Path) -> Statuses:
    command: Command = [TOOLS / "bin/st", "run", description, "--url", f"{URL}/api/v2", "--max-time", str(seconds)]
    command += ["--workers", "auto", "--continue-on-failure", "--report-har-path", "run.har"]
    statuses: Statuses = defaultdict(Counter)
    for entry in json.loads(fuzz(command, work, work / "run.har"))["log"]["entries"]:
        path = re.sub(r"/silence/.*", "/silence/{silenceID}", urlsplit(entry["request"]["url"]).path)
        statuses[f"{entry['request']['method'].upper()} {path}"][entry["response"]["status"]] += 1
    return statuses


def panics(log: Path) -> set[str]:
    """For each panic, the first line of Alertmanager's own code below it."""
    stacks = log.read_text(errors="replace").split("panic serving")[1:]
    places = (re.search(r"\bpanic\(.*?alertmanager@[^/]+/(\S+?\.go:\d+)", stack, re.DOTALL) for stack in stacks)
    return {f"panic at {place[1]}" for place in places if place}


def measure(fuzzer: Callable[[Path, int, Path], Statuses], description: Path, seconds: int) -> None:
    listing = json.loads(output([SPANFUZZ, "import", description, "--json", "--keep-all"], ROOT))
    described = [sequence["steps"][0]["operation"] for sequence in listing["sequences"]]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        with alertmanager(work / "log"):
            statuses = fuzzer(description, seconds, work)
            edges = json.loads(output([SPANFUZZ, "total", "--agent", AGENT, "--json"], work))["edges"]
        faults = panics(work / "log")
    faults |= {f"{status} from {name}" for name, seen in statuses.items() for status in seen if status >= 500}
    failing = [name for name in described if not any(200 <= status < 300 for status in statuses.get(name, ()))]
    print(f"{fuzzer.__name__}, {seconds} s, {sum(seen.total() for seen in statuses.values()):,} requests")
    print(
        f"  operations that succeeded  {len(described) - len(failing)} of {len(described)}", *failing, sep="\n    not "
    )
    print(f"  edges                      {sum(edges.values()):,}")
    print(f"  faults                     {len(faults)}", *sorted(faults), sep="\n    ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120, help="for each fuzzer; default: 120")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        unshare = ["unshare", "--net"] + ["--map-root-user"] * (os.geteuid() != 0)
        os.execvp("unshare", [*unshare, sys.executable, __file__, *sys.argv[1:], "--inside", str(prepare())])
    output(["ip", "link", "set", "lo", "up"], ROOT)
    for fuzzer in spanfuzz, schemathesis:
        measure(fuzzer, arguments.inside, arguments.seconds)


if __name__ == "__main__":
    main()
