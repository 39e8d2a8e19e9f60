"""What an agent costs on CPU-bound handlers.

Beside POST /quotes, each language's service offers these routes. Each takes a text as its body, and answers one decimal
number. Arithmetic is on unsigned 32-bit integers, and wraps. The algorithms are the service's own code, with plain `if`s
and loops and no call of a library, so that they are instrumented.

POST /parse     The body is an expression of decimal numbers, `x`, `+`, `-`, `*`, parentheses and spaces. A recursive-descent
                parser reads it byte by byte, and evaluates it, once for each x from 0 to 19. The answer is the sum.
POST /sort      The body is a seed. 20,000 times, `seed = seed * 1664525 + 1013904223`, and `seed >> 8` joins a list.
                A quicksort sorts the list. The answer is the sum of `number * position`, with positions from 0.
POST /distance  The body is two lines. The answer is their Levenshtein distance, by dynamic programming over two rows.
POST /wait      The body is a number of milliseconds. The handler sleeps that long, and answers that number.
"""

import random
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from agents import ASKS_COMPARISONS, pair, tag
from rig import Service, precise_cpu_seconds, ratios, spread

WORD = 1 << 32
REQUESTS = 20
# How long a request that asks for comparisons is kept open, in multiples of the time that the measurement took without it.
WAIT_MARGIN = 3


@dataclass
class Case:
    route: str
    body: str
    answer: int


def parse_case() -> Case:
    chance = random.Random(1)

    def expression(depth: int) -> tuple[str, list[int]]:
        """A sum of products, and its value for each x."""
        text, total = "", [0] * 20
        for position in range(4):
            (left, lefts), (right, rights) = factor(depth), factor(depth)
            sign = chance.choice((1, -1)) if position else 1
            text += f"{(' + ' if sign > 0 else ' - ') if position else ''}{left} * {right}"
            total = [(so_far + sign * a * b) % WORD for so_far, a, b in zip(total, lefts, rights)]
        return text, total

    def factor(depth: int) -> tuple[str, list[int]]:
        if depth:
            text, values = expression(depth - 1)
            return f"({text})", values
        number = chance.randrange(1000)
        return ("x", list(range(20))) if number < 200 else (str(number), [number] * 20)

    body, values = expression(3)
    return Case("parse", body, sum(values) % WORD)


def sort_case() -> Case:
    seed, numbers = 7, []
    for _ in range(20_000):
        seed = (seed * 1664525 + 1013904223) % WORD
        numbers.append(seed >> 8)
    return Case("sort", "7", sum(position * number for position, number in enumerate(sorted(numbers))) % WORD)


def distance_case() -> Case:
    chance = random.Random(1)
    first, second = ("".join(chance.choices("ACGT", k=700)) for _ in range(2))
    above = list(range(len(second) + 1))
    for i, a in enumerate(first):
        row = [i + 1]
        for j, b in enumerate(second):
            row.append(min(above[j] + (a != b), above[j + 1] + 1, row[j] + 1))
        above = row
    return Case("distance", f"{first}\n{second}", above[-1])


def connect(service: Service) -> HTTPConnection:
    return HTTPConnection(service.url.removeprefix("http://"), timeout=120)


def cost(service: Service, case: Case, headers: dict[str, str], requests: int = REQUESTS) -> float:
    """The service's CPU seconds for one request."""
    with closing(connect(service)) as connection:
        before = precise_cpu_seconds(service.pid)
        for _ in range(requests):
            connection.request("POST", "/" + case.route, case.body, headers)
            response = connection.getresponse()
            if (answer := response.read().strip()) != b"%d" % case.answer:
                raise SystemExit(f"/{case.route} answered {response.status} {answer[:80]!r}, and not {case.answer}")
            if headers and service.agent and not response.getheader("spanfuzz-ack"):
                raise SystemExit(f"a tagged request to /{case.route} was not acknowledged")
        return (precise_cpu_seconds(service.pid) - before) / requests


@contextmanager
def comparisons_asked(service: Service, seconds: float) -> Iterator[list[bool]]:
    """Keeps a request open that asks for comparisons, and takes no CPU time. Afterwards, tells whether it lasted."""
    lasted: list[bool] = []
    with closing(connect(service)) as connection:
        deadline = time.monotonic() + seconds
        connection.request("POST", "/wait", str(int(seconds * 1000)), tag(ASKS_COMPARISONS))
        time.sleep(0.03)
        yield lasted
        lasted.append(time.monotonic() < deadline)
        if connection.getresponse().status != 200:
            raise SystemExit("/wait failed")


def trial(plain: Service, instrumented: Service, case: Case) -> dict[str, float]:
    costs = {"plain": cost(plain, case, {})}
    began = time.monotonic()
    costs |= {"untagged": cost(instrumented, case, {}), "tagged": cost(instrumented, case, tag())}
    seconds, lasted = time.monotonic() - began, [False]
    while lasted != [True]:
        seconds *= WAIT_MARGIN
        with comparisons_asked(instrumented, seconds) as lasted:
            costs |= {"untagged beside": cost(instrumented, case, {}), "tagged beside": cost(instrumented, case, tag())}
    return costs | {"asking": cost(instrumented, case, tag(ASKS_COMPARISONS), REQUESTS // 4)}


def overhead(language: str, work: Path, trials: int) -> None:
    """CPU time per request against the plain build, and against the same request while nobody asks for comparisons."""
    cases = [parse_case(), sort_case(), distance_case()]
    with pair(language, work) as (plain, instrumented, _):
        # A JIT compiles for the paths that it has seen, so it sees them all before anything is measured.
        for _round in range(8 if language == "java" else 1):
            for case in cases:
                cost(plain, case, {}, 2 * REQUESTS)
                for headers, requests in ({}, REQUESTS), (tag(), REQUESTS), (tag(ASKS_COMPARISONS), 2):
                    cost(instrumented, case, headers, requests)
        for case in cases:
            report(f"{language} /{case.route}", [trial(plain, instrumented, case) for _ in range(trials)])


def report(title: str, trials: list[dict[str, float]]) -> None:
    def times(arm: str, baseline: str) -> str:
        return spread(ratios([costs[arm] for costs in trials], [costs[baseline] for costs in trials]), ".2f")

    print(f"{title}: {median(costs['plain'] for costs in trials) * 1e6:.0f} µs of CPU time a request, uninstrumented")
    print(f"  untagged                      {times('untagged', 'plain')}; bar 1.5")
    print(f"  tagged                        {times('tagged', 'plain')}; bar 3")
    print(f"  asking for comparisons        {times('asking', 'plain')}")
    print(f"  untagged, while another asks  {times('untagged beside', 'untagged')} of untagged; bar 1")
    print(f"  tagged, while another asks    {times('tagged beside', 'tagged')} of tagged; bar 1")
