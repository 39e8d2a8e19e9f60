"""What each agent costs a small JSON service, on POST /quotes. handlers.py has the CPU-bound routes."""

import os
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

from rig import CONNECTIONS, Service, build, precise_cpu_seconds, spread, start, wrk

CORES = sorted(os.sched_getaffinity(0))

PREFIX = 0x0123456789ABCDEF
ASKS_COMPARISONS = 0x01


def tag(flags: int = 0) -> dict[str, str]:
    ids = f"{PREFIX:016x}{1:016x}-{1:016x}"
    return {"traceparent": f"00-{ids}-00", "baggage": f"spanfuzz={ids}-{flags:02x}"}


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


@contextmanager
def pair(language: str, work: Path) -> Iterator[tuple[Service, Service, list[int]]]:
    """Starts the plain and the instrumented service, and subscribes to the second. Also gives the sizes of its reads."""
    commands = build(language, work)
    with ExitStack() as stack:
        # The service has one core and the load another, or the scheduler's choices would drown the difference.
        stack.callback(os.sched_setaffinity, 0, CORES)
        os.sched_setaffinity(0, CORES[:1])
        plain, instrumented = (stack.enter_context(start(*how)) for how in zip(commands, (False, True)))
        os.sched_setaffinity(0, CORES[-1:])
        yield plain, instrumented, stack.enter_context(subscribe(instrumented))


def overhead(language: str, work: Path, trials: int) -> None:
    """The service's CPU time per request, with a subscriber attached, against the plain build on the same traffic."""
    tagged = [word for name, value in tag().items() for word in ("-H", f"{name}: {value}")]
    with pair(language, work) as (plain, instrumented, reads):
        arms = [(service, headers) for headers in ([], tagged) for service in (plain, instrumented)]
        # The JIT needs CPU time of its own, so the JVM is warmed up with few connections first.
        for connections in [2] * 4 + [CONNECTIONS] * 2 if language == "java" else [CONNECTIONS]:
            for service, headers in arms:
                wrk(service, work, 3 if language == "java" else 1, headers, connections)

        costs: list[list[float]] = [[] for _ in arms]
        for trial in range(trials):
            for arm in range(len(arms))[:: 1 if trial % 2 else -1]:
                service, headers = arms[arm]
                before, reads[:] = precise_cpu_seconds(service.pid), []
                answered = wrk(service, work, 1, headers)
                costs[arm].append((precise_cpu_seconds(service.pid) - before) / answered)
                if service is instrumented and headers and sum(reads) < 30 * answered:
                    raise SystemExit("the tagged requests were not reported")

    def more(arm: int, baseline: int) -> str:
        return spread([a / b - 1 for a, b in zip(costs[arm], costs[baseline])], "+.1%")

    print(f"{language:6} uninstrumented           {median(costs[0]) * 1e6:.1f} µs of CPU time a request")
    print(f"       untagged                 {more(1, 0)}; bar +5%")
    print(f"       tagged                   {more(3, 2)}; bar +20%")
    print(f"       tagged, headers and all  {more(3, 0)}")
