"""Whether a method that a class inherits still speaks for the methods that it overrides."""


def overrides(instance: object, base: type, *names: str) -> bool:
    """Whether its class replaces any of those methods of `base`."""
    return any(_depth(instance, name) < type(instance).__mro__.index(base) for name in names)


def stands_for(instance: object, shortcut: str, *names: str) -> bool:
    """Whether `shortcut` was written with the methods `names` in view, and not for a parent's."""
    return all(_depth(instance, shortcut) <= _depth(instance, name) for name in names)


def _depth(instance: object, name: str) -> int:
    """How far up from the instance's own class a method is defined."""
    return next(i for i, kind in enumerate(type(instance).__mro__) if name in vars(kind))
