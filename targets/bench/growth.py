"""What a request costs the fuzzer as the map and the corpus grow.

The service is a stand-in (go/standin) that speaks the agent protocol with made-up edges. The small and the large
campaign run at the same time, so noise falls on both, and are measured only once both are under way.
"""

import http.client
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rig import CONNECTIONS, HERE, SEED, SPANFUZZ, Command, Service, cpu_seconds, ratios, run, spread, start

SECONDS = 5
PATIENCE = 600


@dataclass
class Campaign:
    service: Service
    process: subprocess.Popen[bytes]
    out: Path

    def ask(self, method: str, path: str) -> bytes:
        if self.process.poll() is not None:
            raise SystemExit(f"spanfuzz has ended:\n{self.out.with_suffix('.log').read_text()}")
        with closing(http.client.HTTPConnection(self.service.url.removeprefix("http://"))) as connection:
            connection.request(method, path)
            return connection.getresponse().read()

    def entries(self) -> int:
        return len(os.listdir(self.out / "corpus")) if (self.out / "corpus").exists() else 0

    def grow(self, entries: int) -> None:
        """An entry may take up several new bodies, so more are allowed until there are enough."""
        deadline = time.monotonic() + PATIENCE
        while (lacking := entries - self.entries()) > 0:
            if time.monotonic() > deadline:
                raise SystemExit(f"the corpus has only {self.entries()} entries after {PATIENCE} seconds")
            self.ask("POST", f"/allow?bodies={lacking // 4 + 1}")
            time.sleep(0.25)
        self.ask("POST", "/allow?bodies=0")

    def reading(self) -> tuple[int, float]:
        return int(self.ask("GET", "/served")), cpu_seconds(self.process.pid)


@contextmanager
def campaign(standin: Path, edges: int, entries: int) -> Iterator[Campaign]:
    out = standin.with_name(f"out-{edges}-{entries}")
    with start([standin], True, EDGES=str(edges)) as service, out.with_suffix(".log").open("w") as log:
        command: Command = [SPANFUZZ, "run", "--url", service.url, "--agent", service.agent, "--disposable"]
        command += ["--seeds", SEED, "--in-flight", str(CONNECTIONS), "--out", out, "--time", "1h"]
        with subprocess.Popen(command, cwd=out.parent, stdout=log, stderr=log) as process:
            try:
                running = Campaign(service, process, out)
                running.grow(entries)
                yield running
            finally:
                process.kill()


def compare(name: str, work: Path, trials: int, sizes: list[tuple[int, int]]) -> None:
    """The sizes are edges and entries, the large one first, which so has the machine to itself while it grows."""
    run(["go", "build", "-o", work / "standin", "./standin"], HERE / "go")
    costs: list[list[float]] = [[], []]
    with ExitStack() as stack:
        campaigns = [stack.enter_context(campaign(work / "standin", *size)) for size in sizes]
        time.sleep(SECONDS)
        for _ in range(trials):
            before = [running.reading() for running in campaigns]
            time.sleep(SECONDS)
            for cost, running, (served_before, cpu_before) in zip(costs, campaigns, before):
                served, cpu = running.reading()
                cost.append((cpu - cpu_before) / max(served - served_before, 1) * 1e6)
        labels = [f"{edges:,} edges, {running.entries():,} entries" for (edges, _), running in zip(sizes, campaigns)]
    print(f"{name:6} {labels[1]:32} {median(costs[1]):.1f} µs of CPU time a request, on a stand-in")
    print(f"       {labels[0]:32} {median(costs[0]):.1f} µs")
    print(f"       {'growth':32} {spread([ratio - 1 for ratio in ratios(*costs)], '+.1%')}; bar +10%")


def edge_map(work: Path, trials: int) -> None:
    compare("map", work, trials, [(1_000_000, 100), (10_000, 100)])


def corpus(work: Path, trials: int) -> None:
    compare("corpus", work, trials, [(100_000, 10_000), (100_000, 100)])
