"""Reads the sites of 500s and panics from a service's own log. Nothing here uses what spanfuzz has reported."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from rig import HERE


@dataclass(frozen=True, order=True)
class Line:
    """The file is named as in a finding's location."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass(frozen=True)
class Failure:
    site: Line
    message: str


class Reader(Protocol):
    def failures(self, log: str) -> Iterator[Failure]: ...

    def function(self, line: Line) -> str | None:
        """The function that holds a line, if it is known."""


class GiteaReader:
    """A 500 is logged with the line that asked for it. A panic is logged with its stack."""

    MODULE = "code.gitea.io/gitea/"
    ENTRY = re.compile(
        r"^\d{4}/\d\d/\d\d \S+ (\S+):(\d+) \[E\] (InternalServerError|APIError|PANIC): (.*)", re.MULTILINE
    )
    FRAME = re.compile(r"^\S*code\.gitea\.io/gitea@[^/]+/(\S+):(\d+) ", re.MULTILINE)

    def failures(self, log: str) -> Iterator[Failure]:
        for entry in self.ENTRY.finditer(log):
            place = self.FRAME.search(log, entry.end()) if entry[3] == "PANIC" else entry
            if place:
                file = re.sub(r"^.*gitea@[^/]+/", "", place[1])
                yield Failure(Line(self.MODULE + file, int(place[2])), entry[4])

    def function(self, line: Line) -> str | None:
        source = HERE.parent / "gitea/target/source" / line.file.removeprefix(self.MODULE)
        if not source.is_file():
            return None
        above = source.read_text().split("\n")[: line.number]
        return next((f"{line.file} {text}" for text in reversed(above) if text.startswith("func ")), None)


@dataclass
class FlowableReader:
    """One catch-all handler logs every 500, so the site is the innermost line of Flowable in the root cause.

    An exception that has no frame of Flowable, as for an unknown route, has the line that threw it.
    """

    ENTRY = re.compile(r"^\d{4}-\d\d-\d\dT", re.MULTILINE)
    UNHANDLED = re.compile(r" ERROR .*: (Unhandled exception|Servlet\.service\(\) for servlet)")
    FRAME = re.compile(r"^\tat ([\w.]+)\.([\w$]+\.[\w$<>]+)\((\w+\.java):(\d+)\)", re.MULTILINE)

    functions: dict[Line, str] = field(default_factory=dict)

    def failures(self, log: str) -> Iterator[Failure]:
        for entry in self.ENTRY.split(log):
            head, _, exception = entry.partition("\n\n")
            if not self.UNHANDLED.search(head):
                continue
            causes = exception.split("\nCaused by: ")
            lines = [self.learn(frame) for cause in reversed(causes) for frame in self.FRAME.finditer(cause)]
            if lines:
                own = [line for line in lines if line.file.startswith("org/flowable/")]
                yield Failure((own or lines)[0], causes[-1].partition("\n")[0])

    def learn(self, frame: re.Match[str]) -> Line:
        line = Line(f"{frame[1].replace('.', '/')}/{frame[3]}", int(frame[4]))
        self.functions[line] = f"{frame[1]}.{frame[2]}"
        return line

    def function(self, line: Line) -> str | None:
        return self.functions.get(line)


READERS: dict[str, Callable[[], Reader]] = {"gitea": GiteaReader, "flowable": FlowableReader}
