"""Errors for a name that is not among those allowed."""

import difflib
from collections.abc import Iterable
from typing import Any

_LISTED = 12


def unknown(what: str, name: Any, allowed: Iterable[Any]) -> str:
    """Name it, and the nearest valid one."""
    names = {str(option).lower(): option for option in allowed}
    if not names:
        return f"{what} {name!r} is not known, and there is none to choose from"
    [nearest] = difflib.get_close_matches(str(name).lower(), names, 1, cutoff=0)
    choices = f" (of {', '.join(map(str, names.values()))})" if 1 < len(names) <= _LISTED else ""
    return f"{what} {name!r} is not known: the nearest is {names[nearest]!r}{choices}"


def one_of(what: str, name: Any, allowed: Iterable[Any]) -> Any:
    if name not in (allowed := list(allowed)):
        raise ValueError(unknown(what, name, allowed))
    return name
