"""Measures the fuzzer's speed and each agent's cost on the services beside this file.

Every figure is a ratio within one run. Trials are interleaved, so that noise on the machine falls on both sides.
"""

import argparse
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

HERE = Path(__file__).resolve().parent
SEED = HERE.parents[1] / "corpora/bench/quote.http"
SPANFUZZ = os.environ.get("SPANFUZZ", "spanfuzz")
CORES = sorted(os.sched_getaffinity(0))
CONNECTIONS = 32

PREFIX = 0x0123456789ABCDEF
IDS = f"{PREFIX:016x}{1:016x}-{1:016x}-00"
TAG = ["-H", f"traceparent: 00-{IDS}", "-H", f"baggage: spanfuzz={IDS}"]

Command = list[str | Path]


@dataclass
class Service:
    pid: int
    url: str
    agent: str

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run(command: Command, folder: Path = HERE) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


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
def start(command: Command, with_agent: bool) -> Iterator[Service]:
    settings = {"LISTEN": "127.0.0.1:0"} | ({"SPANFUZZ_LISTEN": "127.0.0.1:0"} if with_agent else {})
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


@contextmanager
def subscribe(service: Service) -> Iterator[list[int]]:
    """Subscribes to the tag's prefix and reads all reports. Gives the sizes of the reads."""
    host, _, port = service.agent.rpartition(":")
    sizes: list[int] = []
    with socket.create_connection((host, int(port))) as link:
        link.sendall(b"SPANFUZZ 1\n" + struct.pack(">IBQBB", 11, 1, PREFIX, 0, 0))

        def read() -> None:
            buffer = bytearray(1 << 20)
            with suppress(ConnectionResetError):
                while size := link.recv_into(buffer):
                    sizes.append(size)

        reader = threading.Thread(target=read)
        reader.start()
        try:
            yield sizes
        finally:
            link.shutdown(socket.SHUT_RDWR)
            reader.join()


def wrk(service: Service, work: Path, seconds: int, headers: list[str], connections: int = CONNECTIONS) -> int:
    """Sends the seed's request, and returns how often it was answered."""
    script = work / "quote.lua"
    body = SEED.read_text().splitlines()[-1]
    script.write_text(f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [=[{body}]=]')
    output = run(["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script, *headers, service.url + "/quotes"])
    answered = re.search(r"(\d+) requests in", output)
    if not answered or "Non-2xx" in output:
        raise SystemExit(f"wrk's requests failed:\n{output}")
    return int(answered[1])


def spread(ratios: list[float], form: str) -> str:
    low, middle, high = quantiles(ratios, method="inclusive")
    return f"{middle:{form}} (quartiles {low:{form}} to {high:{form}})"


def speed(work: Path, trials: int) -> None:
    """The fuzzer with full feedback on the instrumented Go service, beside wrk on the plain one."""
    seconds = 5
    plain_command, instrumented_command = build("go", work)
    theirs, ours, summaries = [], [], []
    with start(plain_command, False) as plain, start(instrumented_command, True) as instrumented:
        for trial in range(trials):
            theirs.append(wrk(plain, work, seconds, []) / seconds)
            out = work / f"out-{trial}"
            target: Command = ["--url", instrumented.url, "--agent", instrumented.agent, "--seeds", SEED]
            limits: Command = ["--time", f"{seconds}s", "--in-flight", str(CONNECTIONS), "--out", out]
            subprocess.run([SPANFUZZ, "run", *target, *limits], cwd=work, check=True, capture_output=True)
            summaries.append(json.loads((out / "summary.json").read_text()))
            ours.append(summaries[-1]["requests"] / summaries[-1]["seconds"])

    requests, incomplete, cpu = (
        sum(s[key] for s in summaries) for key in ("requests", "incomplete_traces", "cpu_seconds")
    )
    accepted = sum(s["operations"]["POST /quotes"]["statuses"].get("200", 0) for s in summaries)
    print(f"speed  wrk, uninstrumented      {median(theirs):,.0f} requests/s")
    print(f"       spanfuzz, full feedback  {median(ours):,.0f} requests/s, {accepted / requests:.0%} of them accepted")
    print(f"       share of wrk             {spread([a / b for a, b in zip(ours, theirs)], '.0%')}; bar 25%")
    print(f"       incomplete traces        {incomplete / requests:.3%}; bar 0.1%")
    print(f"       the fuzzer's CPU time    {cpu / requests * 1e6:.1f} µs a request")


def grpc(work: Path, trials: int) -> None:
    """The same for gRPC, from the schema alone, beside a plain grpc-go client."""
    seconds, source = 5, HERE / "grpc"
    plain_binary, instrumented_binary, load = (work / f"grpc-{name}" for name in ("plain", "instrumented", "load"))
    run(["go", "build", "-o", plain_binary, "."], source)
    run(["go", "build", "-o", load, "./load"], source)
    run([SPANFUZZ, "build", "--", "go", "build", "-o", instrumented_binary, "."], source)
    theirs, ours = [], []
    with start([plain_binary], False) as plain, start([instrumented_binary], True) as instrumented:
        for trial in range(trials):
            address, limit = plain.url.removeprefix("http://"), f"{seconds}s"
            theirs.append(
                int(run([load, "-address", address, "-time", limit, "-in-flight", str(CONNECTIONS)])) / seconds
            )
            out = work / f"grpc-out-{trial}"
            target: Command = ["--url", instrumented.url.replace("http", "grpc"), "--agent", instrumented.agent]
            limits: Command = ["--exclude", "*/Streaming*", "--time", limit, "--in-flight", str(CONNECTIONS)]
            subprocess.run(
                [SPANFUZZ, "run", *target, *limits, "--out", out], cwd=work, check=False, capture_output=True
            )
            summary = json.loads((out / "summary.json").read_text())
            ours.append(summary["requests"] / summary["seconds"])
    print(f"grpc   grpc-go, uninstrumented  {median(theirs):,.0f} calls/s")
    print(f"       spanfuzz, full feedback  {median(ours):,.0f} calls/s")
    print(f"       share of grpc-go         {spread([a / b for a, b in zip(ours, theirs)], '.0%')}; bar 25%")


def overhead(language: str, work: Path, trials: int) -> None:
    """The service's CPU time per request, with a subscriber attached, against the plain build on the same traffic."""
    commands = build(language, work)
    with ExitStack() as stack:
        # The service has one core and the load another, or the scheduler's choices would drown the difference.
        stack.callback(os.sched_setaffinity, 0, CORES)
        os.sched_setaffinity(0, CORES[:1])
        plain, instrumented = (stack.enter_context(start(*pair)) for pair in zip(commands, (False, True)))
        os.sched_setaffinity(0, CORES[-1:])
        reads = stack.enter_context(subscribe(instrumented))

        arms = [(service, headers) for headers in ([], TAG) for service in (plain, instrumented)]
        # The JIT needs CPU time of its own, so the JVM is warmed up with few connections first.
        for connections in [2] * 4 + [CONNECTIONS] * 2 if language == "java" else [CONNECTIONS]:
            for service, headers in arms:
                wrk(service, work, 3 if language == "java" else 1, headers, connections)

        costs: list[list[float]] = [[] for _ in arms]
        for trial in range(trials):
            for arm in range(len(arms))[:: 1 if trial % 2 else -1]:
                service, headers = arms[arm]
                before, reads[:] = service.cpu_seconds(), []
                answered = wrk(service, work, 1, headers)
                costs[arm].append((service.cpu_seconds() - before) / answered)
                if service is instrumented and headers and sum(reads) < 30 * answered:
                    raise SystemExit("the tagged requests were not reported")

    def more(arm: int, baseline: int) -> str:
        return spread([a / b - 1 for a, b in zip(costs[arm], costs[baseline])], "+.1%")

    print(f"{language:6} uninstrumented           {median(costs[0]) * 1e6:.1f} µs of CPU time a request")
    print(f"       untagged                 {more(1, 0)}; bar +5%")
    print(f"       tagged                   {more(3, 2)}; bar +20%")
    print(f"       tagged, headers and all  {more(3, 0)}")


def main() -> None:
    parts = ["speed", "grpc", "go", "java", "rust"]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts), help="default: all")
    parser.add_argument("--trials", type=int, help="default: 5 for speed and grpc, 15 for an agent")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(parts) or (arguments.trials or 2) < 2:
        parser.error(f"the parts are {', '.join(parts)}, and there are at least 2 trials")
    if not shutil.which("wrk"):
        parser.error("wrk is not installed; on Debian, apt-get install wrk")
    with tempfile.TemporaryDirectory() as work:
        for part in arguments.parts or parts:
            if part in ("speed", "grpc"):
                (speed if part == "speed" else grpc)(Path(work), arguments.trials or 5)
            else:
                overhead(part, Path(work), arguments.trials or 15)


if __name__ == "__main__":
    main()
