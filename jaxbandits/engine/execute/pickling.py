"""Sending a user's own classes, from a script or a notebook, to workers that cannot import them."""

import dataclasses
import io

import cloudpickle
import equinox as eqx


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: object) -> object:
        """cloudpickle makes an empty class and then fills it. But a module is registered as a
        pytree when it is made, so its fields must be there from the start."""
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented and isinstance(obj, type) and issubclass(obj, eqx.Module):
            namespace = next(part for part in reduced[1] if isinstance(part, dict))
            fields = dataclasses.fields(obj)
            namespace["__annotations__"] = {field.name: object for field in fields}
            for field in fields:
                namespace[field.name] = dataclasses.field(default=None, metadata=field.metadata)
        return reduced


def dumps(value: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()
