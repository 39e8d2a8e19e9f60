"""Measures what boxes send each other and what agents send them, for docs/cluster.md.

Two boxes fuzz the shop, in a network namespace with only loopback. It needs nats-server. SPANFUZZ names the binary.
"""

import argparse
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from rig import restart_isolated

SHOP = Path(__file__).resolve().parent.parent / "shop"
SPANFUZZ = os.environ.get("SPANFUZZ", "spanfuzz")
QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

# When, of what kind and how large.
Messages = list[tuple[float, str, int]]


def connect(port: int) -> socket.socket:
    deadline = time.monotonic() + 180
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def overhear(broker: socket.socket, messages: Messages) -> None:
    """Notes the time, kind and size of all that is published to a campaign."""
    broker.sendall(b'CONNECT {"verbose":false}\r\nSUB spanfuzz.> 1\r\n')
    lines = broker.makefile("rb")
    for line in lines:
        words = line.split()
        if words[:1] == [b"PING"]:
            broker.sendall(b"PONG\r\n")
        elif words[:1] == [b"MSG"]:
            size = int(words[-1])
            lines.read(size + 2)
            messages.append((time.monotonic(), words[1].split(b".")[4].decode(), size))


def link_bytes() -> tuple[int, int]:
    """What the open links have brought from the agents, and how many there are."""
    links = subprocess.check_output(["ss", "-Htin", "dport >= 7701 and dport <= 7704"], text=True)
    counts = [int(count) for count in re.findall(r"bytes_received:(\d+)", links)]
    return sum(counts), len(counts)


def report(messages: Messages, start: float, seconds: int) -> None:
    sizes = defaultdict(list)
    for _, kind, size in messages:
        sizes[kind].append(size)
    for kind, each in sorted(sizes.items()):
        each.sort()
        print(
            f"{kind}: {len(each)} messages, median {each[len(each) // 2]} B, largest {each[-1]} B, {sum(each)} B in all"
        )
    for quarter in range(4):
        part = [size for at, kind, size in messages if kind != "tally" and (at - start) * 4 // seconds == quarter]
        print(
            f"quarter {quarter + 1}, but for tallies: {len(part) * 4 / seconds:.1f} messages/s, {sum(part) * 4 / seconds:.0f} B/s"
        )


def measure(seconds: int, work: Path) -> None:
    messages: Messages = []
    threading.Thread(target=overhear, args=(connect(4222), messages), daemon=True).start()
    connect(8080).close()
    campaign = ["--cluster", "127.0.0.1", "--campaign", "bench"]
    run = [SPANFUZZ, "run", "--config", str(SHOP / "spanfuzz.toml"), "--time", f"{seconds}s", *campaign]
    start = time.monotonic()
    boxes = [subprocess.Popen([*run, "--out", work / name], **QUIET) for name in "ab"]
    time.sleep(seconds - 2)
    received, links = link_bytes()
    for box in boxes:
        box.wait()
    report(messages, start, seconds)

    start = time.monotonic()
    subprocess.run([SPANFUZZ, "report", "--out", work / "all", *campaign], check=True, **QUIET)
    print(f"a report from the broker alone took {time.monotonic() - start:.1f} s")
    for name in ["a", "b", "all"]:
        summary = json.loads((work / name / "summary.json").read_text())
        counts = {key: summary[key] for key in ["requests", "corpus", "findings", "edges"]}
        print(name, counts, len(summary["operations"]), "operations")
    spans = sum(sum(callees.values()) for callees in summary["calls"].values())
    print(f"{links} agent links brought {received / summary['requests']:.0f} B a request, of {spans} spans in all")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench fleet", description=__doc__)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        subprocess.run([SHOP / "build"], check=True)
        restart_isolated()

    with tempfile.TemporaryDirectory() as work:
        commands = [["nats-server", "-a", "127.0.0.1", "-js", "-sd", work], [str(SHOP / "start")]]
        servers = [subprocess.Popen(command, start_new_session=True, **QUIET) for command in commands]
        try:
            measure(arguments.seconds, Path(work))
        finally:
            for server in servers:
                os.killpg(server.pid, signal.SIGKILL)
                server.wait()


if __name__ == "__main__":
    main()
