"""How many requests a second the fuzzer sends, beside other clients and beside itself."""

import os
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from rig import (
    CONNECTIONS,
    HERE,
    PEER_ENVIRONMENT,
    SEED,
    SPANFUZZ,
    Command,
    Service,
    build,
    fuzz,
    rate,
    ratios,
    run,
    schemathesis_command,
    spread,
    start,
    wrk,
)

DESCRIPTION = SEED.with_name("openapi.yaml")
DELAY = "10ms"


def speed(work: Path, trials: int) -> None:
    """The fuzzer with full feedback on the instrumented Go service, beside wrk on the plain one."""
    seconds = 5
    plain_command, instrumented_command = build("go", work)
    flags: Command = ["--seeds", SEED, "--in-flight", str(CONNECTIONS)]
    other_binary = os.environ.get("SPANFUZZ_OTHER")
    theirs, ours, others, summaries = [], [], [], []
    with start(plain_command, False) as plain, start(instrumented_command, True) as instrumented:
        for _ in range(trials):
            theirs.append(wrk(plain, work, seconds, []) / seconds)
            summaries.append(fuzz(instrumented, seconds, flags))
            ours.append(rate(summaries[-1]))
            if other_binary:
                others.append(rate(fuzz(instrumented, seconds, flags, other_binary)))

    requests, incomplete, cpu = (
        sum(s[key] for s in summaries) for key in ("requests", "incomplete_traces", "cpu_seconds")
    )
    accepted = sum(s["operations"]["POST /quotes"]["statuses"].get("200", 0) for s in summaries)
    print(f"speed  wrk, uninstrumented      {median(theirs):,.0f} requests/s")
    print(f"       spanfuzz, full feedback  {median(ours):,.0f} requests/s, {accepted / requests:.0%} of them accepted")
    print(f"       share of wrk             {spread(ratios(ours, theirs), '.0%')}; bar 50%")
    print(f"       incomplete traces        {incomplete / requests:.3%}; bar 0.1%")
    print(f"       the fuzzer's CPU time    {cpu / requests * 1e6:.1f} µs a request")
    if others:
        print(f"       the other build          {median(others):,.0f} requests/s")
        print(f"       this build against it    {spread(ratios(ours, others), '.2f')}")


def grpc(work: Path, trials: int) -> None:
    """The same for gRPC, from the schema alone, beside a plain grpc-go client."""
    seconds, source = 5, HERE / "grpc"
    plain_binary, instrumented_binary, load = (work / f"grpc-{name}" for name in ("plain", "instrumented", "load"))
    run(["go", "build", "-o", plain_binary, "."], source)
    run(["go", "build", "-o", load, "./load"], source)
    run([SPANFUZZ, "build", "--", "go", "build", "-o", instrumented_binary, "."], source)
    theirs, ours = [], []
    with start([plain_binary], False) as plain, start([instrumented_binary], True) as instrumented:
        for _ in range(trials):
            address, limit = plain.url.removeprefix("http://"), f"{seconds}s"
            theirs.append(
                int(run([load, "-address", address, "-time", limit, "-in-flight", str(CONNECTIONS)])) / seconds
            )
            service = replace(instrumented, url=instrumented.url.replace("http", "grpc"))
            ours.append(rate(fuzz(service, seconds, ["--exclude", "*/Streaming*", "--in-flight", str(CONNECTIONS)])))
    print(f"grpc   grpc-go, uninstrumented  {median(theirs):,.0f} calls/s")
    print(f"       spanfuzz, full feedback  {median(ours):,.0f} calls/s")
    print(f"       share of grpc-go         {spread(ratios(ours, theirs), '.0%')}; bar 25%")


def schemathesis(service: Service, seconds: int) -> float:
    """Its test cases a second, by its own clock, which leaves out the start of Python."""
    command, settings = schemathesis_command(DESCRIPTION, service.url, seconds), os.environ | PEER_ENVIRONMENT
    with tempfile.TemporaryDirectory() as folder:
        ran = subprocess.run(command, cwd=folder, env=settings, check=False, capture_output=True, text=True)
    said = re.search(r"(\d+) generated.* (?:in|after) ([\d.]+)s =", ran.stdout, re.DOTALL)
    if not said:
        raise SystemExit(f"Schemathesis failed:\n{ran.stdout}{ran.stderr}")
    return int(said[1]) / float(said[2])


def peer(work: Path, trials: int) -> None:
    """Both tools on the instrumented Go service, from one API description."""
    run([HERE / "install-schemathesis"])
    theirs, ours = [], []
    with start(build("go", work)[1], True) as service:
        for _ in range(trials):
            theirs.append(schemathesis(service, 10))
            ours.append(rate(fuzz(service, 10, ["--seeds", DESCRIPTION])))
    print(f"peer   Schemathesis             {median(theirs):,.0f} requests/s")
    print(f"       spanfuzz, full feedback  {median(ours):,.0f} requests/s")
    print(f"       times as many            {spread(ratios(ours, theirs), '.0f')}; bar 100")


def slow(work: Path, trials: int) -> None:
    """The window that adapts by itself, beside one sequence at a time, on a service that waits in each request."""
    single, default = [], []
    with start(build("go", work)[1], True, DELAY=DELAY) as service:
        for _ in range(trials):
            single.append(rate(fuzz(service, 5, ["--seeds", SEED, "--in-flight", "1"])))
            default.append(rate(fuzz(service, 5, ["--seeds", SEED])))
    print(f"slow   --in-flight 1            {median(single):,.0f} requests/s, at {DELAY} each")
    print(f"       the default              {median(default):,.0f} requests/s")
    print(f"       times as many            {spread(ratios(default, single), '.1f')}; bar 30")


def clients(work: Path, trials: int) -> None:
    """8 clients beside 1, on that service. Training is off: its fixed cost would flatter the one that sends more."""
    flags: Command = ["--seeds", SEED, "--in-flight", "8", "--without", "learned", "--cores"]
    with start(build("go", work)[1], True, DELAY=DELAY) as service:
        rounds = [[fuzz(service, 10, [*flags, cores]) for cores in ("1", "8")] for _ in range(trials)]
    one, eight = ([rate(summary) for summary in side] for side in zip(*rounds))
    cost_of_one, cost_of_eight = ([it["cpu_seconds"] / it["requests"] * 1e6 for it in side] for side in zip(*rounds))
    growth = [ratio - 1 for ratio in ratios(cost_of_eight, cost_of_one)]
    print(f"clients  1, with 8 in flight    {median(one):,.0f} requests/s, {median(cost_of_one):.0f} µs of CPU each")
    print(f"       8, with 8 each           {median(eight):,.0f} requests/s, {median(cost_of_eight):.0f} µs each")
    print(f"       times as many            {spread(ratios(eight, one), '.2f')}; bar 7")
    print(f"       CPU time a request       {spread(growth, '+.0%')}; bar +20%")
