"""Shows that importing an API description takes time and memory in proportion to its size."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

SPANFUZZ = os.environ.get("SPANFUZZ", "spanfuzz")


def description(operations: int) -> dict[str, Any]:
    """Five operations for each kind of object. Each kind refers to the next, and all of them form a cycle."""
    kinds = operations // 5
    paths: dict[str, Any] = {}
    schemas: dict[str, Any] = {}
    for kind in range(kinds):
        fields: dict[str, Any] = {name: {"type": "string"} for name in ("id", "name", f"kind{kind // 2}_id")}
        fields["next"] = {"$ref": f"#/components/schemas/Kind{(kind + 1) % kinds}"}
        schemas[f"Kind{kind}"] = {"required": ["name"], "properties": fields}
        body = {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/Kind{kind}"}}}}
        read = {"responses": {"200": body}}
        write = read | {"requestBody": body}
        paths[f"/kind{kind}"] = {"get": read, "post": write}
        paths[f"/kind{kind}/{{id}}"] = {"get": read, "put": write, "delete": {}}
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}


def cost(operations: int) -> tuple[float, float]:
    """The CPU seconds and the MiB of one import."""
    with tempfile.TemporaryDirectory() as work:
        path = Path(work) / "api.json"
        path.write_text(json.dumps(description(operations)))
        process = subprocess.Popen([SPANFUZZ, "import", path], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the import failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    (small_time, small_memory), (large_time, large_memory) = cost(1000), cost(4000)
    print(f"1,000 operations  {small_time:.2f} s, {small_memory:.0f} MiB")
    print(f"4,000 operations  {large_time:.2f} s, {large_memory:.0f} MiB")
    print(
        f"4 times the size  {large_time / small_time:.1f} times the time, {large_memory / small_memory:.1f} the memory"
    )


if __name__ == "__main__":
    main()
