"""Measures the fuzzer's speed and each agent's cost on the services beside this file.

Every figure is a ratio within one run. Trials are interleaved, so that noise on the machine falls on both sides.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import agents
import growth
import handlers
import rates

LANGUAGES = ("go", "java", "rust")

# Each part, with its usual number of trials.
PARTS: dict[str, tuple[Callable[[Path, int], None], int]] = {
    "speed": (rates.speed, 5),
    "grpc": (rates.grpc, 5),
    "peer": (rates.peer, 3),
    "slow": (rates.slow, 5),
    "clients": (rates.clients, 3),
    "map": (growth.edge_map, 7),
    "corpus": (growth.corpus, 7),
    **{language: (partial(agents.overhead, language), 15) for language in LANGUAGES},
    **{f"{language}-cpu": (partial(handlers.overhead, language), 7) for language in LANGUAGES},
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), help="default: all")
    parser.add_argument("--trials", type=int, help="default: as many as take about a minute for each part")
    arguments = parser.parse_args()
    if set(arguments.parts) - set(PARTS) or (arguments.trials or 2) < 2:
        parser.error(f"the parts are {', '.join(PARTS)}, and there are at least 2 trials")
    for part in arguments.parts or PARTS:
        measure, trials = PARTS[part]
        with tempfile.TemporaryDirectory() as work:
            measure(Path(work), arguments.trials or trials)


if __name__ == "__main__":
    main()
