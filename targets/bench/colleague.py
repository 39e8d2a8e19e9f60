"""Shows on Gitea that a campaign with default settings, and its `cleanup`, leave another user's data unchanged.

The campaign has an administrator's token, so Gitea itself forbids nothing. The other user's account, organisation,
repositories and issues are read through the API before the campaign, after it, and after `cleanup`. Flags that are not
known here go to the campaign. SPANFUZZ names the binary.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from large import Instance, build_and_isolate, clean_up, fresh_instance, line, measure

USER, ORGANISATION = "colleague", "platform"
REPOSITORIES = [f"{USER}/notes", f"{USER}/website", f"{ORGANISATION}/billing"]
ISSUES = 3

USER_PARTS = ["", "/repos", "/orgs", "/keys", "/gpg_keys", "/followers", "/following", "/starred", "/subscriptions"]
ORGANISATION_PARTS = ["", "/repos", "/members", "/teams", "/labels", "/hooks", "/blocks"]
ORGANISATION_PARTS += ["/actions/secrets", "/actions/variables"]
REPOSITORY_PARTS = ["", "/issues?state=all", "/issues/comments", "/labels", "/milestones?state=all", "/topics"]
REPOSITORY_PARTS += ["/branches", "/tags", "/releases", "/commits", "/branch_protections", "/tag_protections"]
REPOSITORY_PARTS += ["/collaborators", "/hooks", "/keys", "/forks", "/stargazers", "/subscribers"]
REPOSITORY_PARTS += ["/actions/secrets", "/actions/variables"]
ISSUE_PARTS = ["/timeline", "/reactions", "/dependencies", "/blocks", "/times", "/assets"]


def call(instance: Instance, path: str, body: object = None, user: str | None = None) -> Any:
    """Sends a GET, or a POST if there is a body. With `user`, the administrator acts as that user."""
    headers = instance.headers() | {"Content-Type": "application/json"} | ({"Sudo": user} if user else {})
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"{instance.settings['url']}/api/v1/{path}", data, headers)
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return json.load(response)


def create_data(instance: Instance) -> None:
    account = {"username": USER, "email": f"{USER}@example.test", "password": "made-up-9-Password"}
    call(instance, "admin/users", account | {"must_change_password": False})
    call(instance, "orgs", {"username": ORGANISATION}, USER)
    team = {"name": "readers", "permission": "read", "units": ["repo.code"]}
    call(instance, f"orgs/{ORGANISATION}/teams", team, USER)
    call(instance, f"orgs/{ORGANISATION}/labels", {"name": "urgent", "color": "#aa0000"}, USER)
    for repository in REPOSITORIES:
        owner, name = repository.split("/")
        path = "user/repos" if owner == USER else f"orgs/{owner}/repos"
        call(instance, path, {"name": name, "auto_init": True, "readme": "Default"}, USER)
        path = f"repos/{repository}"
        label = call(instance, f"{path}/labels", {"name": "bug", "color": "#00aa00"}, USER)
        milestone = call(instance, f"{path}/milestones", {"title": "first"}, USER)
        call(instance, f"{path}/releases", {"tag_name": "v1", "name": "First"}, USER)
        for number in range(1, ISSUES + 1):
            issue = {"title": f"Issue {number}", "labels": [label["id"]], "milestone": milestone["id"]}
            call(instance, f"{path}/issues", issue, USER)
            call(instance, f"{path}/issues/{number}/comments", {"body": "A comment"}, USER)


def paths() -> Iterator[str]:
    yield from (f"users/{USER}{part}" for part in USER_PARTS)
    yield from (f"orgs/{ORGANISATION}{part}" for part in ORGANISATION_PARTS)
    for repository in REPOSITORIES:
        yield from (f"repos/{repository}{part}" for part in REPOSITORY_PARTS)
        for number in range(1, ISSUES + 1):
            yield from (f"repos/{repository}/issues/{number}{part}" for part in ISSUE_PARTS)


def snapshot(instance: Instance) -> dict[str, Any]:
    reads = {}
    for path in paths():
        try:
            reads[path] = call(instance, path)
        except HTTPError as error:
            reads[path] = f"status {error.code}"
            error.close()
    return reads


def settled_snapshot(instance: Instance) -> dict[str, Any]:
    """Gitea updates counts and sizes in the background, so this reads until two snapshots agree."""
    earlier, later = None, snapshot(instance)
    while any(differences(earlier, later, "")):
        earlier, later = later, snapshot(instance)
    return later


def differences(before: Any, after: Any, place: str) -> Iterator[str]:
    if isinstance(before, list) and isinstance(after, list):
        # Gitea lists a set of names, such as a team's units, in any order.
        if all(isinstance(item, str) for item in before + after):
            before, after = sorted(before), sorted(after)
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key), after.get(key), f"{place} {key}")
    elif before != after:
        yield f"{place}: {before!s:.100} became {after!s:.100}"


def is_unchanged(instance: Instance, before: dict[str, Any], when: str) -> bool:
    after = snapshot(instance)
    changes = [found for path in before if (found := list(differences(before[path], after[path], path)))]
    print(f"{when}: {len(before) - len(changes)} of {len(before)} reads are unchanged")
    for found in changes:
        print(*found, sep="\n")
    return not changes


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench colleague", description=__doc__, allow_abbrev=False)
    parser.add_argument("--seconds", type=int, default=300, help="of the campaign; default: 300")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the logs and the out folder in this new folder")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments, flags = parser.parse_known_args()
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} already exists; give --keep another folder")
    build_and_isolate("gitea", arguments.inside)

    with tempfile.TemporaryDirectory() as work:
        folder = (arguments.keep or Path(work)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        with fresh_instance("gitea", folder) as instance:
            create_data(instance)
            before = settled_snapshot(instance)
            if failed := [path for path, body in before.items() if isinstance(body, str)]:
                sys.exit(f"error: cannot read {', '.join(failed)} before the campaign")
            print(line(measure(instance, "defaults", arguments.seconds, flags)))
            passed = is_unchanged(instance, before, "after the campaign")
            print(line(clean_up(instance)))
            passed &= is_unchanged(instance, before, "after cleanup")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
