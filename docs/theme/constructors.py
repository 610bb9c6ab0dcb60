"""A Griffe extension that gives each Equinox module its constructor in the API reference.

mkdocstrings reads the source, but Equinox makes `__init__` from the fields at import time.
"""

import inspect

import equinox as eqx
import griffe

import jaxbandits as jb


class Constructors(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for name in jb.__all__:
            kind = getattr(jb, name)
            if inspect.isclass(kind) and issubclass(kind, eqx.Module):
                add_constructor(pkg[name].final_target, kind)


def add_constructor(documented, kind):
    # Users subclass an interface, and make a Ridge with `Ridge.empty`.
    if "__init__" in documented.members or inspect.isabstract(kind) or kind is jb.Ridge:
        return
    parameters = (
        griffe.Parameter(
            parameter.name,
            kind=griffe.ParameterKind[parameter.kind.name.lower()],
            default=None if parameter.default is parameter.empty else repr(parameter.default),
        )
        for parameter in inspect.signature(kind.__init__).parameters.values()
    )
    constructor = griffe.Function("__init__", parameters=griffe.Parameters(*parameters))
    documented.set_member("__init__", constructor)
