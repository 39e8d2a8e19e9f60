"""What the benchmarks share: building and starting the services beside this file, and loading them."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import quantiles
from typing import Any, NoReturn

HERE = Path(__file__).resolve().parent
SEED = HERE.parents[1] / "corpora/bench/quote.http"
SPANFUZZ = os.environ.get("SPANFUZZ", "spanfuzz")
CONNECTIONS = 32
PEER = HERE.parents[1] / "target/tools/peer"
PEER_ENVIRONMENT = {"HYPOTHESIS_STORAGE_DIRECTORY": str(PEER / "cache")}

Command = list[str | Path]
Summary = dict[str, Any]


@dataclass
class Service:
    pid: int
    url: str
    agent: str


def cpu_seconds(pid: int) -> float:
    """Of a process, and of the children that it has now."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(int(child)) for child in children)


def precise_cpu_seconds(pid: int) -> float:
    """Of one process, to the nanosecond. The clock's ID is the one that clock_getcpuclockid(3) makes."""
    return time.clock_gettime(~pid << 3 | 2)


def run(command: Command, folder: Path = HERE) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def restart_isolated() -> NoReturn:
    """Starts this script again with --inside, in a network namespace that has only loopback."""
    as_root = ["--map-root-user"] if os.geteuid() else []
    loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    script = [sys.executable, sys.argv[0], "--inside", *sys.argv[1:]]
    os.execvp("unshare", ["unshare", "--net", *as_root, *loopback, *script])


def schemathesis_command(description: Path, url: str, seconds: int) -> Command:
    """All its phases, until the time is up. It spends no time on shrinking, and remembers no earlier run."""
    command: Command = [PEER / "bin/st", "run", description, "--url", url, "--max-time", str(seconds)]
    command += ["--continue-on-failure", "--no-shrink", "--suppress-health-check", "all"]
    return [*command, "--generation-database", "none", "--no-color"]


def build(language: str, work: Path) -> tuple[Command, Command]:
    """The commands that start a language's service, plain and instrumented."""
    source = HERE / language
    if language == "java":
        run(["mvn", "-q", "-B", "package"], source)
        jar: Command = ["-Xms256m", "-Xmx256m", "-jar", source / "target/bench.jar"]
        return ["java", *jar], ["java", "-javaagent:" + run([SPANFUZZ, "agent", "java"]).strip(), *jar]
    plain, instrumented = work / f"{language}-plain", work / f"{language}-instrumented"
    for binary, wrapper in (plain, []), (instrumented, [SPANFUZZ, "build", "--"]):
        if language == "go":
            run([*wrapper, "go", "build", "-o", binary], source)
        else:
            run([*wrapper, "cargo", "build", "-q", "--release", "--target-dir", HERE.parent / "target"], source)
            shutil.copy(HERE.parent / "target/release/bench", binary)
    return [plain], [instrumented]


@contextmanager
def start(command: Command, with_agent: bool, **more: str) -> Iterator[Service]:
    settings = more | {"LISTEN": "127.0.0.1:0"} | ({"SPANFUZZ_LISTEN": "127.0.0.1:0"} if with_agent else {})
    output = subprocess.PIPE
    with subprocess.Popen(command, env=os.environ | settings, stdout=output, stderr=subprocess.STDOUT) as process:
        try:
            assert process.stdout
            said: dict[bytes, str] = {}
            while len(said) <= with_agent:
                line = process.stdout.readline()
                if not line:
                    raise SystemExit(f"{command[0]} did not start")
                said |= {verb: address.decode() for verb, address in re.findall(rb"listen(ing|s) on (\S+)", line)}
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield Service(process.pid, "http://" + said[b"ing"], said.get(b"s", ""))
        finally:
            process.kill()


def wrk(service: Service, work: Path, seconds: int, headers: list[str], connections: int = CONNECTIONS) -> int:
    """Sends the seed's request, and returns how often it was answered."""
    if not shutil.which("wrk"):
        raise SystemExit("wrk is not installed; on Debian, apt-get install wrk")
    script = work / "quote.lua"
    body = SEED.read_text().splitlines()[-1]
    script.write_text(f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [=[{body}]=]')
    output = run(["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script, *headers, service.url + "/quotes"])
    answered = re.search(r"(\d+) requests in", output)
    if not answered or "Non-2xx" in output:
        raise SystemExit(f"wrk's requests failed:\n{output}")
    return int(answered[1])


def fuzz(service: Service, seconds: int, flags: Command, binary: str = SPANFUZZ) -> Summary:
    """Runs a new campaign with full feedback."""
    with tempfile.TemporaryDirectory() as out:
        command: Command = [binary, "run", "--url", service.url, "--agent", service.agent, "--disposable", *flags]
        command += ["--time", f"{seconds}s", "--out", out]
        ran = subprocess.run(command, cwd=out, check=False, capture_output=True, text=True)
        if ran.returncode not in (0, 1):
            raise SystemExit(ran.stderr)
        summary: Summary = json.loads(Path(out, "summary.json").read_text())
        return summary


def rate(summary: Summary) -> float:
    return float(summary["requests"] / summary["seconds"])


def ratios(these: list[float], those: list[float]) -> list[float]:
    return [a / b for a, b in zip(these, those)]


def spread(values: list[float], form: str) -> str:
    low, middle, high = quantiles(values, method="inclusive")
    return f"{middle:{form}} (quartiles {low:{form}} to {high:{form}})"
