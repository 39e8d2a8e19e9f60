"""Pythia's comparison: learned, tree-level and byte-level mutation, by edges and by accepted requests.

Each arm has its one mutator and nothing else. Each trial has fresh services, and the arms are interleaved.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]

# The flags of each arm, and the task whose requests count.
ARMS = {
    "learned": (["--mutation", "learned", "--train-share", "1"], "learned"),
    "tree": (["--mutation", "tree", "--without", "sonar,pilot,smash,sweep,versify"], "havoc"),
    "bytes": (["--mutation", "bytes"], "havoc"),
}


def trial(target: str, arm: str, seed: int, seconds: int) -> tuple[int, float]:
    """The edges beyond the seeds', and the share of the mutator's requests that were accepted."""
    flags, task = ARMS[arm]
    with tempfile.TemporaryDirectory() as out:
        command = [str(ROOT / "scripts/fuzz"), target, "--out", out, "--time", f"{seconds}s", "--seed", str(seed)]
        ran = subprocess.run([*command, *flags], check=False, capture_output=True, text=True)
        if ran.returncode > 1:
            raise SystemExit(ran.stderr)
        summary = json.loads((Path(out) / "summary.json").read_text())
    effort = summary["tasks"][task]
    beyond = sum(summary["edges"].values()) - sum(summary["seed_edges"].values())
    return beyond, effort["accepted"] / effort["requests"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench mutators", description=__doc__)
    parser.add_argument("targets", nargs="*", default=["shop", "alertmanager"])
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=30)
    arguments = parser.parse_args()
    for target in arguments.targets:
        rounds = [
            {arm: trial(target, arm, seed, arguments.seconds) for arm in ARMS} for seed in range(arguments.trials)
        ]
        for arm in ARMS:
            edges, accepted = zip(*(results[arm] for results in rounds))
            spread = f"{median(edges):.0f} ({min(edges)} to {max(edges)})"
            print(f"{target:13}{arm:8} edges beyond the seeds {spread}, accepted {median(accepted):.0%}", flush=True)


if __name__ == "__main__":
    main()
