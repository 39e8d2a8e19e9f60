"""Counts the requests in a service's access log by the described operation that they match.

A line of the log is `METHOD PATH STATUS`, with the path still percent-encoded.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
VARIABLE = re.compile(r"\{[^}]*\}")
LINE = re.compile(r"(\S+) (\S+) (\d+)")


@dataclass
class Operation:
    method: str
    template: str
    statuses: Counter[int] = field(default_factory=Counter)

    def succeeded(self) -> bool:
        return any(is_success(status) for status in self.statuses)


def is_success(status: int) -> bool:
    return 200 <= status < 300


def base_path(description: dict[str, Any]) -> str:
    servers = description.get("servers") or [{"url": description.get("basePath", "")}]
    return str(urlsplit(servers[0]["url"]).path).rstrip("/")


def specificity(template: str) -> list[tuple[bool, int]]:
    """Sorts first what a router prefers: from the left, a literal segment, then the one with most literal text."""
    return [("{" in segment, -len(VARIABLE.sub("", segment))) for segment in template.split("/")]


def pattern(template: str) -> str:
    return "[^/]+".join(re.escape(literal) for literal in VARIABLE.split(template.rstrip("/")))


class Router:
    """Finds the first of some operations whose template, followed by `suffix`, matches a request."""

    def __init__(self, operations: list[Operation], base: str, suffix: str) -> None:
        self.operations = operations
        routes = [f"({it.method} {pattern(base + it.template)}{suffix})" for it in operations]
        self.routes = re.compile("|".join(routes))

    def find(self, method: str, path: str) -> Operation | None:
        match = self.routes.fullmatch(f"{method} {path}")
        return self.operations[match.lastindex - 1] if match and match.lastindex else None


@dataclass
class Counts:
    operations: list[Operation]
    unmatched: Counter[int] = field(default_factory=Counter)

    def requests(self) -> int:
        return self.unmatched.total() + sum(it.statuses.total() for it in self.operations)

    def table(self) -> str:
        """Tab-separated. The operations that never succeeded come first."""
        rows = ["result\tmethod\tpath\trequests\tstatuses"]
        for it in sorted(self.operations, key=lambda it: (it.succeeded(), it.template, it.method)):
            result = "2xx" if it.succeeded() else "failed" if it.statuses else "unsent"
            rows.append(f"{result}\t{it.method}\t{it.template}\t{columns(it.statuses)}")
        rows.append(f"undescribed\t*\t*\t{columns(self.unmatched)}")
        return "\n".join(rows) + "\n"


def columns(statuses: Counter[int]) -> str:
    return f"{statuses.total()}\t" + " ".join(f"{status}:{count}" for status, count in sorted(statuses.items()))


def count(description: dict[str, Any], log: Path) -> Counts:
    paths, base = description["paths"], base_path(description)
    templates = sorted(paths, key=specificity)
    operations = [Operation(method.upper(), path) for path in templates for method in METHODS if method in paths[path]]
    exact = Router(operations, base, "/?")
    # The last variable may hold slashes, as a file's path does. A description cannot say so, and so a longer path counts
    # only if it succeeded, and if nothing is described below the template.
    leaves = {path for path in paths if path.endswith("}") and not any(it.startswith(path + "/") for it in paths)}
    longer = Router([it for it in operations if it.template in leaves], base, "/.+")

    counts = Counts(operations)
    with log.open(errors="replace") as lines:
        for line in lines:
            logged = LINE.fullmatch(line.strip())
            # Gitea's git hooks call it on paths outside its API.
            if not logged or not logged[2].startswith(base):
                continue
            method, path, status = logged[1], logged[2], int(logged[3])
            operation = exact.find(method, path)
            if not operation and is_success(status):
                operation = longer.find(method, path)
            (operation.statuses if operation else counts.unmatched)[status] += 1
    return counts
