"""Runs one long campaign on the shop, and shows whether memory stays flat and the rate holds.

Flags that are not known here go to `spanfuzz run`. A service's memory includes the data that the campaign stores in
it, and it slows down with that. What the fuzzer answers for is its own memory, and its CPU time per request.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
SERVICES = ["gateway", "orders", "payments", "shipping"]
MEMORY = ["launcher", "clients", "gateway", "orders", "orders heap", "payments", "shipping"]
COLUMNS = ["seconds", "requests/s", "CPU µs/req", "entries", "corpus MB", *MEMORY]

# The share of the run that is warm-up.
WARM_UP = 0.2

Row = dict[str, float]


def descendants(pid: int) -> Iterator[tuple[int, int]]:
    """Each with its parent."""
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, children.read_text().split()):
                yield child, pid
                yield from descendants(child)


def words(pid: int, file: str) -> list[str]:
    return Path(f"/proc/{pid}/{file}").read_text(errors="replace").split("\0")


def role(pid: int, parent: int) -> str | None:
    if words(pid, "cmdline")[1:2] == ["run"]:
        return "clients" if words(parent, "cmdline") == words(pid, "cmdline") else "launcher"
    return next((name for name in SERVICES if f"SPANFUZZ_SERVICE={name}" in words(pid, "environ")), None)


def megabytes(pattern: str, text: str, unit: int) -> float:
    return sum(map(int, re.findall(pattern, text, re.MULTILINE))) * unit / 2**20


def memory(root: int) -> Row:
    """A JVM's resident size only shows how far its heap may grow, so its live objects are counted too."""
    sizes: Row = defaultdict(float)
    for pid, parent in descendants(root):
        with suppress(OSError):
            if name := role(pid, parent):
                # The pages of the program's own file come and go as the kernel pleases.
                sizes[name] += megabytes(r"^Rss(?:Anon|Shmem):\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), 1024)
            if name == "orders":
                asked = subprocess.run(["jcmd", str(pid), "GC.class_histogram"], check=False, capture_output=True)
                sizes["orders heap"] = megabytes(r"^Total\s+\d+\s+(\d+)", asked.stdout.decode(errors="replace"), 1)
    return sizes


def samples(run: subprocess.Popen[bytes], out: Path, pause: float) -> Iterator[Row]:
    last = {"seconds": 0.0, "requests": 0.0, "cpu_seconds": 0.0}
    while run.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            run.wait(pause)
        sizes = memory(run.pid)
        if "clients" not in sizes or not (out / "summary.json").exists():
            continue
        now = json.loads((out / "summary.json").read_text())
        seconds, requests, cpu = (now[key] - last[key] for key in ("seconds", "requests", "cpu_seconds"))
        if requests == 0:
            continue
        last, stored = now, 0
        for entry in (out / "corpus").iterdir():
            with suppress(OSError):
                stored += entry.stat().st_size
        figures = [now["seconds"], requests / seconds, cpu / requests * 1e6, now["corpus"], stored / 2**20]
        yield sizes | dict(zip(COLUMNS, figures, strict=False))


def show(label: str, cells: list[str]) -> None:
    print(f"{label:6}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def compare(rows: list[Row]) -> None:
    """The first quarter after warm-up against the last, by their medians."""
    warm = rows[int(len(rows) * WARM_UP) :]
    quarter = max(len(warm) // 4, 1)
    first, last = (
        {key: median(row[key] for row in part) for key in COLUMNS} for part in (warm[:quarter], warm[-quarter:])
    )
    print()
    for label, row in ("warm", first), ("end", last):
        show(label, [f"{row[key]:.1f}" for key in COLUMNS])
    show("change", ["", *(f"{last[key] / first[key] - 1:+.0%}" if first[key] else "-" for key in COLUMNS[1:])])
    if entries := last["entries"] - first["entries"]:
        print(f"The clients grew by {(last['clients'] - first['clients']) * 1024 / entries:.1f} KB for each new entry.")
    print("Bar: memory within 10%, apart from the corpus.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench soak", description=__doc__, allow_abbrev=False)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--samples", type=int, default=30)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the out folder and the log in this new folder")
    arguments, flags = parser.parse_known_args()
    seconds = round(arguments.minutes * 60)
    with tempfile.TemporaryDirectory() as temporary:
        work = (arguments.keep or Path(temporary)).resolve()
        work.mkdir(exist_ok=not arguments.keep)
        command = [ROOT / "scripts/fuzz", "shop", "--out", work / "out", "--time", f"{seconds}s", *flags]
        print("Memory is in MB: what is resident, less mapped files.")
        show("", COLUMNS)
        rows = []
        with (work / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as run:
            for row in samples(run, work / "out", seconds / arguments.samples):
                show("", [f"{row[key]:.1f}" for key in COLUMNS])
                rows.append(row)
        if run.returncode > 1 or not rows:
            raise SystemExit(f"{(work / 'log').read_text()[-2000:]}\nthe campaign did not run to its end")
    compare(rows)


if __name__ == "__main__":
    main()
