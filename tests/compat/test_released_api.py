"""Every name, member, argument and flag in a release's API reference is still there."""

from pathlib import Path

import pytest

from bayesacq.compat.names import MEMBERS
from tests.compat.write_fixtures import arguments, flags, resolved


def is_kept(path, released):
    if path.startswith("$ "):
        return set(released) <= set(flags(path[2:]))
    try:
        found = resolved(path)
    except AttributeError:  # a field, or a former member, which only an instance has
        owner, _, name = path.rpartition(".")
        return name in MEMBERS.get(owner, ()) or name in resolved(owner).__annotations__
    today = arguments(found) if released else []
    by_place = [name for name in released if not name.endswith("*")]
    by_name = {name.rstrip("*") for name in released}
    return today[: len(by_place)] == by_place and by_name <= {name.rstrip("*") for name in today}


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_a_releases_calls_are_still_accepted(release):
    lines = (Path(__file__).parent / f"api_{release}.txt").read_text().splitlines()
    released = {path: own.split() for path, own in (line.split(":") for line in lines)}
    assert [path for path, own in released.items() if not is_kept(path, own)] == []
