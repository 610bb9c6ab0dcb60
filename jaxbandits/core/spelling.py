"""Errors for a name that is not among those allowed."""

import difflib
from collections.abc import Iterable
from typing import TypeVar

_LISTED = 12
Name = TypeVar("Name")


def unknown(what: str, name: object, allowed: Iterable[object]) -> str:
    """A message that says `name` is not known, and suggests the nearest allowed one."""
    names = {str(option).lower(): option for option in allowed}
    if not names:
        return f"{what} {name!r} is not known, and there is none to choose from"
    [nearest] = difflib.get_close_matches(str(name).lower(), names, 1, cutoff=0)
    choices = f" (of {', '.join(map(str, names.values()))})" if 1 < len(names) <= _LISTED else ""
    return f"{what} {name!r} is not known: the nearest is {names[nearest]!r}{choices}"


def one_of(what: str, name: Name, allowed: Iterable[object]) -> Name:
    if name not in (allowed := list(allowed)):
        raise ValueError(unknown(what, name, allowed))
    return name
