"""Measures how soon the planted faults are found, what each technique adds, and how sound the findings are.

Every campaign has default settings, ordinary seeds and freshly started services.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SPANFUZZ = os.environ.get("SPANFUZZ", "spanfuzz")
LIMIT = 120


def planted(target: str) -> dict[str, dict[str, Any]]:
    tables = tomllib.loads((ROOT / "targets" / target / "faults.toml").read_text())["fault"]
    return {table["name"]: table for table in tables}


def score(target: str, out: Path) -> dict[str, Any]:
    faults = ROOT / "targets" / target / "faults.toml"
    command = [sys.executable, str(ROOT / "targets/shop/score.py"), str(out), "--faults", str(faults), "--json"]
    result: dict[str, Any] = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["campaigns"][0]
    return result


def found(target: str, out: Path) -> dict[str, float]:
    """The seconds after which each fault was found."""
    if not (out / "summary.json").exists():
        return {}
    return {fault["name"]: fault["seconds"] for fault in score(target, out)["faults"] if fault["found"]}


def campaign(target: str, out: Path, flags: list[str], seconds: int = LIMIT, faults: str = "on") -> dict[str, float]:
    """Ends early once nothing is left to find, unless it is given a time of its own."""
    start = [SPANFUZZ, "demo"] if target == "demo" else [str(ROOT / "scripts/fuzz"), target]
    command = [*start, "--out", str(out), "--time", f"{seconds}s", *flags]
    quiet, environment = subprocess.DEVNULL, os.environ | {"SHOP_FAULTS": faults}
    with subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet, process_group=0) as run:
        while run.poll() is None:
            if seconds == LIMIT and len(found(target, out)) == len(planted(target)):
                os.killpg(run.pid, signal.SIGINT)
                run.wait()
            with suppress(subprocess.TimeoutExpired):
                run.wait(5)
    if not (out / "summary.json").exists():
        raise SystemExit(f"this did not run: {' '.join(command)}")
    return found(target, out)


def depth(work: Path, trials: int) -> None:
    for target in "demo", "shop":
        runs = [campaign(target, work / f"{target}-{seed}", ["--seed", str(seed)]) for seed in range(1, trials + 1)]
        print(f"{target}: seconds to each fault in {trials} runs of {LIMIT} s; bar for a 5xx: 4 runs of 5")
        for name, fault in planted(target).items():
            times = sorted(run[name] for run in runs if name in run)
            when = f"median {median(times):5.1f}, at most {times[-1]:5.1f}" if times else ""
            print(f"  {name:24} {fault.get('status', 500)}  {len(times)} of {trials}  {when}", flush=True)


def parts(work: Path, _: int) -> None:
    for part in "sonar", "splicing", "nesting":
        missed = planted("shop").keys() - campaign("shop", work / part, ["--seed", "1", "--without", part]).keys()
        print(f"shop without {part}, not found in {LIMIT} s: {', '.join(sorted(missed))}", flush=True)


def findings(work: Path, _: int) -> None:
    out, seconds = work / "long", 300
    missed = planted("shop").keys() - campaign("shop", out, [], seconds).keys()
    totals = score("shop", out)["totals"]
    print(f"shop, {seconds} s: {totals['found']} of {totals['faults']} faults {' '.join(sorted(missed))}")
    print(f"  {totals['findings']} findings, {totals['findings_per_fault']} a fault; bar 1.2")
    replay = subprocess.run([ROOT / "scripts/fuzz", "shop", "replay", out], check=False, capture_output=True, text=True)
    print(f"  {replay.stdout.count('FAILS ')} replay on fresh services; bar 95%", flush=True)
    campaign("shop", work / "off", [], seconds, faults="off")
    print(f"  with the faults off: {score('shop', work / 'off')['totals']['findings']} findings; bar 0")


def main() -> None:
    known = {part.__name__: part for part in (depth, parts, findings)}
    parser = argparse.ArgumentParser(prog="scripts/bench faults", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(known), help="default: all")
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the out folders in this new folder")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(known):
        parser.error(f"the parts are {', '.join(known)}")
    with tempfile.TemporaryDirectory() as work:
        for part in arguments.parts or known:
            known[part]((arguments.keep or Path(work)).resolve(), arguments.trials)


if __name__ == "__main__":
    main()
