"""Prints the description of WireMock's admin API, from its jar, without the operations that spanfuzz.toml excludes."""

import json
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from zipfile import ZipFile

HERE = Path(__file__).parent
EXCLUDED = tomllib.loads((HERE / "spanfuzz.toml").read_text())["exclude"]


def is_excluded(method: str, path: str) -> bool:
    return any(fnmatchcase(name, glob) for name in (path, f"{method.upper()} {path}") for glob in EXCLUDED)


description = json.loads(ZipFile(HERE / "target/wiremock.jar").read("swagger/wiremock-admin-api.json"))
paths = {
    path: {method: operation for method, operation in item.items() if not is_excluded(method, path)}
    for path, item in description["paths"].items()
}
description["paths"] = {path: item for path, item in paths.items() if item}
print(json.dumps(description, indent=1))
