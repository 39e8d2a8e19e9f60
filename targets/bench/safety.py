"""Shows on Alertmanager that a campaign with default settings leaves other people's silences alone, and tidies up.

It makes five silences, fuzzes, compares them, runs `cleanup`, and counts the active silences that are left. A run of
ten minutes or more also compares the request rate of minute 10 with that of minute 2. All runs in a network namespace
with only loopback. Flags that are not known here go to `spanfuzz run`. SPANFUZZ names the binary.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from rig import restart_isolated

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "targets/alertmanager"
SEEDS = {"traffic": ROOT / "corpora/alertmanager", "description": TARGET / "target/openapi.yaml"}
URL = "http://127.0.0.1:9093"
SILENCES = 5
RATE_BAR = 0.7


def call(path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(f"{URL}/api/v2/{path}", data, {"Content-Type": "application/json"}), timeout=120) as answer:
        return json.load(answer)


def await_service() -> None:
    for _ in range(300):
        with suppress(OSError):
            call("status")
            return
        time.sleep(0.2)
    sys.exit("error: Alertmanager did not start")


def make_silence(number: int) -> str:
    now = datetime.now(UTC)
    silence = {
        "matchers": [{"name": "alertname", "value": "DiskFull", "isRegex": False}],
        "startsAt": now.isoformat(),
        "endsAt": (now + timedelta(days=1)).isoformat(),
        "createdBy": "another team",
        "comment": f"Silence {number}",
    }
    return str(call("silences", silence)["silenceID"])


def standing() -> dict[str, Any]:
    return {silence["id"]: silence for silence in call("silences") if silence["status"]["state"] != "expired"}


def served(summary: dict[str, Any]) -> int:
    """The requests less the 503s, which cost the service nothing and would flatter the rate."""
    return int(summary["requests"] - sum(it["statuses"].get("503", 0) for it in summary["operations"].values()))


def fuzz(command: list[str], out: Path) -> list[int]:
    """Returns the requests that were served in each whole minute."""
    totals = [0]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as run:
        started = time.monotonic()
        while run.poll() is None:
            time.sleep(0.2)
            if time.monotonic() - started >= 60 * len(totals):
                totals.append(served(json.loads((out / "summary.json").read_text())))
        if run.returncode not in (0, 1):
            sys.exit(f"error: the run ended with {run.returncode}: {' '.join(command)}")
    return [after - before for before, after in pairwise(totals)]


def trial(binary: str, seeds: str, seconds: int, flags: list[str], folder: Path) -> bool:
    ids = [make_silence(number) for number in range(SILENCES)]
    before, out = standing(), folder / "out"
    common = ["--url", URL, "--out", str(out)]
    run = [binary, "run", *common, "--agent", "127.0.0.1:7701", "--seeds", str(SEEDS[seeds]), "--time", f"{seconds}s"]
    minutes = fuzz(run + flags, out)
    summary, after = json.loads((out / "summary.json").read_text()), standing()
    print(f"from the {seeds}: {summary['requests']:,} requests; withheld {summary['withheld']}")
    print(f"{served(summary):,} were served, by minute {minutes}")
    print(f"{len(after.keys() - ids)} silences of ours and {len(call('alerts')):,} alerts stand", flush=True)

    subprocess.run([binary, "cleanup", *common], check=False)
    cleaned = standing()
    untouched = sum(before[id] == after.get(id) == cleaned.get(id) for id in ids)
    left = len(cleaned.keys() - ids)
    print(f"{untouched} of {SILENCES} silences are untouched; {left} of ours are active after cleanup")
    holds = True
    if len(minutes) >= 10:
        holds = minutes[9] >= RATE_BAR * minutes[1]
        print(f"minute 10 has {minutes[9] / minutes[1]:.0%} of the rate of minute 2; the bar is {RATE_BAR:.0%}")
    return untouched == SILENCES and left == 0 and holds


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench safety", description=__doc__, allow_abbrev=False)
    parser.add_argument("--from", dest="seeds", choices=SEEDS, action="append", help="default: both, in turn")
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments, flags = parser.parse_known_args()
    if not arguments.inside:
        if not (TARGET / "target/alertmanager").exists():
            subprocess.run([TARGET / "build"], check=True)
        restart_isolated()

    binary, passed = os.environ.get("SPANFUZZ", str(ROOT / "target/release/spanfuzz")), True
    for seeds in arguments.seeds or SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"TRIAL_DIR": folder}
            with subprocess.Popen([TARGET / "start"], env=environment, stderr=subprocess.DEVNULL) as service:
                try:
                    await_service()
                    passed &= trial(binary, seeds, arguments.seconds, flags, Path(folder))
                finally:
                    service.kill()
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
