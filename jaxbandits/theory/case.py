"""What a result remembers about each cell of its sweep."""

from dataclasses import dataclass
from typing import Any

Record = dict[str, Any]  # plain data that can be saved: numbers, text, arrays, lists and dicts


@dataclass(frozen=True, eq=False)
class Case:
    """One environment, one policy and one horizon, as plain data. A theorem is given one.

    If each run draws its own instance, a number in `tuned`, `declared` or `truth` that differs
    between them is an array with an entry for each run.

    Attributes:
        labels: Its place in the result, along the dimensions that it depends on.
        horizon: The number of rounds.
        environment: Its "type" and "arguments", or its "type" and the function it was "drawn_by".
        policy: Its "type" and "arguments".
        tuned: The policy's parameters as used, with defaults filled in.
        declared: The bounds that the environment declared to the policy.
        truth: The environment's true constants.
    """

    labels: Record
    horizon: int
    environment: Record
    policy: Record
    tuned: Record
    declared: Record
    truth: Record

    @property
    def name(self) -> str:
        """The policy and the labels, as legends and verdicts show them."""
        return name_with(self, self.labels)


def name_with(case: Case, labels: Record) -> str:
    kind = "" if "policy" in case.labels else case.policy["type"].rpartition(":")[2]
    return ", ".join(filter(None, [kind.rpartition(".")[2], name_of(labels)]))


def stored_name(code: object) -> str:
    """How a case records a class or function: a built-in by name, any other as `module:name`."""
    if not hasattr(code, "__qualname__"):
        return repr(code)
    if str(code.__module__).startswith("jaxbandits."):
        return code.__qualname__
    return f"{code.__module__}:{code.__qualname__}"


def name_of(labels: Record) -> str:
    shown = {axis: f"{x:.6g}" if isinstance(x, float) else x for axis, x in labels.items()}
    return ", ".join(
        x if axis in ("policy", "environment") else f"{axis}={x}" for axis, x in shown.items()
    )
