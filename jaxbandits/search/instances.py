"""From points of the box to environments, and to the `Case` that a bound reads of each."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core import Environment, Policy
from jaxbandits.core.arrays import in_numpy
from jaxbandits.core.problem import Told
from jaxbandits.engine.options import Options
from jaxbandits.engine.play.keys import Stream, run_key, stream_key
from jaxbandits.engine.sweep import declared
from jaxbandits.engine.sweep.families import Family, InstanceFactory
from jaxbandits.engine.tracing import depends_on_input
from jaxbandits.search.space import Space
from jaxbandits.theory.case import Record, as_record, stored_name

_BUILT_AT_ONCE = 256
_KEYS = range(8)  # the runs whose instances stand for a law, on a climb
_POLE = 10  # a climb that ends so many times above all its starts has met a pole
_CLIMBS, _PATIENCE = 256, 8  # steps towards a declared number's greatest value: in all, and in vain


class Instances(InstanceFactory):
    """The family that `worst_case` searches. Its input is a point of `space`.

    Attributes:
        is_drawn: Whether it takes a key. A point is then a law, and the seed and a run's number are
            inputs too.
        told: The bounds that hold for the whole box, which `tell` finds.
    """

    def __init__(
        self, family: Callable[..., object], space: Space, horizon: int, seed: int, options: Options
    ) -> None:
        if not callable(family) or isinstance(family, Environment):
            raise TypeError(
                "family must be a function from the names in over to an environment, "
                f"got {family!r:.60}"
            )
        self._family, self.space, self._seed = family, space, seed
        self.told: Told = ()
        signature = inspect.signature(family)
        self._fixed = {"horizon": horizon} if "horizon" in signature.parameters else {}
        self.is_drawn = "key" in signature.parameters and "key" not in space.places
        try:
            signature.bind(**space.places, **self._fixed, **dict.fromkeys(["key"] * self.is_drawn))
        except TypeError as error:
            raise TypeError(
                f"family must take the names in over, {[*space.places]}: {error}"
            ) from None
        point = jax.ShapeDtypeStruct((space.size,), jax.dtypes.canonicalize_dtype(float))
        words = [jax.ShapeDtypeStruct((), np.uint32)] * 2 * self.is_drawn
        try:
            super().__init__(self._built_at, [point, *words], _BUILT_AT_ONCE, horizon, options)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                "family is vmapped over its parameters: it must compute with jax.numpy, and "
                "cannot branch in Python on them, or pass them to NumPy or math"
            ) from error
        except TypeError as error:
            if "key" in space.places:
                error.add_note("over makes key a number. For a random key, leave it out of over.")
            raise
        if not self._depends_on_point():
            raise ValueError(f"family's environment does not depend on {[*space.places]}")

    def traced_at(self, point: Array, key: Array | None) -> Environment:
        parameters = {
            name: point[at.min() : at.max() + 1].reshape(at.shape)
            for name, at in self.space.places.items()
        }
        env = self._family(**parameters, **self._fixed, **({"key": key} if self.is_drawn else {}))
        if not isinstance(env, Environment):
            raise TypeError(f"family must return an Environment, got {env!r:.60}")
        return env

    def at(self, point: np.ndarray) -> Environment | Callable[[Array], Environment]:
        """Built as a user would build it: checked, and with its numbers in float64."""

        def drawn(key: Array) -> Environment:
            return self.as_played(jnp.asarray(point), key)

        if self.is_drawn:
            return drawn
        with jax.enable_x64(True):
            return in_numpy(self.as_played(jnp.asarray(point), None))

    def as_played(self, point: Array, key: Array | None) -> Environment:
        return declared.declaring(self.traced_at(point, key), self.told, self._horizon)

    def each(self, runs: range) -> int:
        """How many instances a point has, over those runs."""
        return len(runs) if self.is_drawn else 1

    def tell(self, policy: Policy, example: Environment) -> None:
        """Find one bound for each declared number that the policy reads, if it differs."""
        if names := declared.read_by(policy, example, self._horizon):
            surveyed = self._climbed(names, policy)
            self.told = declared.shared_bounds(names, surveyed, lambda x: x[-1], policy)

    def tests(
        self, points: np.ndarray, runs: range, seed: int | None = None
    ) -> tuple[list[np.ndarray], list[tuple]]:
        """The leaves by point and instance, and each reason to skip a point with who is clear."""
        inputs = self._inputs(points, runs, self._seed if seed is None else seed)
        leaves, met = self.built(*inputs)
        tests = [
            (x.demand, holds) for x, holds in zip(self.conditions, met, strict=True) if x.fatal
        ]
        tests += [
            ("the environment holds a NaN", ~np.isnan(x).reshape(len(x), -1).any(axis=1))
            for x in leaves
        ]
        own = self.measured(self._declared, *inputs) if self.told else {}
        for name, bound in self.told:
            reason = f"{name} lies beyond the {bound:.6g} that the policy is told"
            tests.append((reason, declared.covered(name, own[name], bound)))
        by_point = len(points), self.each(runs)
        leaves = [x.reshape(by_point + x.shape[1:]) for x in leaves]
        return leaves, [(reason, x.reshape(by_point).all(axis=1)) for reason, x in tests]

    def _built_at(self, point: Array, *words: Array) -> Environment:
        return self.traced_at(
            point, stream_key(run_key(*words), Stream.INSTANCE) if words else None
        )

    def _inputs(self, points: np.ndarray, runs: range, seed: int) -> tuple[np.ndarray, ...]:
        if not self.is_drawn:
            return (points,)
        numbers = np.tile(np.arange(runs.start, runs.stop), len(points))
        return points.repeat(len(runs), axis=0), np.full(len(numbers), seed), numbers

    def _depends_on_point(self) -> bool:
        if not self.is_drawn:
            return any(self.varies)
        word = np.uint32(0)
        return depends_on_input(lambda x: self.traced(x, word, word)[0], jnp.zeros(self.space.size))

    def _climbed(self, names: list[str], policy: Policy) -> dict[str, np.ndarray]:
        """The declared numbers over the box, and on a climb towards the greatest of each.

        Most are convex in the parameters, and so peak at a corner. No seed changes the path.
        """
        random, space, count = np.random.default_rng(0), self.space, _BUILT_AT_ONCE
        seen: list[dict[str, np.ndarray]] = []

        def visit(units: np.ndarray) -> dict[str, np.ndarray]:
            points = space.values(units)
            tests = self.tests(points, _KEYS, seed=0)[1]
            is_legal = np.all([np.ones(len(points)), *(x for _, x in tests)], axis=0)
            own = self.measured(self._declared, *self._inputs(points, _KEYS, seed=0))
            is_legal = np.repeat(is_legal, self.each(_KEYS))
            seen.append({name: np.where(is_legal, own[name], np.nan) for name in names})
            heights = {x: np.fmax(declared.oriented(x, seen[-1][x]), -np.inf) for x in names}
            return {name: x.reshape(len(points), -1).max(axis=1) for name, x in heights.items()}

        inside, zeros = random.random((count, space.size)), np.zeros(space.size)
        farthest = np.abs(space.high) > np.abs(space.low)
        starts = np.vstack([farthest, zeros, zeros + 1, space.origin, inside.round(), inside])
        for name, first in visit(starts).items():
            best, height, failures = starts[first.argmax()], first.max(), 0
            for _ in range(_CLIMBS):
                # Each moves a few coordinates, by anything from a hair to the whole width.
                steps = random.normal(size=inside.shape) * np.geomspace(1e-4, 10, count)[:, None]
                near = np.clip(best + steps * (random.random(inside.shape) < 2 / space.size), 0, 1)
                heights = visit(near)[name]
                failures += 1
                if heights.max() > height:
                    failures *= np.isclose(heights.max(), height, rtol=1e-6, atol=0)
                    best, height = near[heights.argmax()], heights.max()
                if failures == _PATIENCE:
                    break
            if np.isfinite(height) and height > _POLE * np.abs(first[np.isfinite(first)]).max():
                seen[-1][name][0] = declared.oriented(name, np.inf)
            elif self.is_drawn and np.isfinite(height):  # a few keys do not show where a law ends
                top = Family(self.at(space.values(best)), self._horizon, 0, _KEYS, self._options)  # type: ignore[arg-type]
                ends = dict(top.tell(policy, None))
                seen.append({x: np.array([ends.get(x, np.nan)]) for x in names})
        return {name: np.concatenate([x[name] for x in seen]) for name in names}

    def description(self, leaves: list[np.ndarray], row: int) -> Record:
        kind = {"type": stored_name(type(self.shared))}
        if self.is_drawn:
            return kind | {"drawn_by": as_record(self._family)}
        own = [x[:, 0] for x in leaves]
        return kind | {
            "arguments": _Deferred(lambda: as_record(self.instance(own, row))["arguments"])
        }


class _Deferred(Mapping):
    """A dict that is made when it is first read. Few theorems read an environment's arguments."""

    def __init__(self, make: Callable[[], Record]) -> None:
        self._make = make

    @functools.cached_property
    def _made(self) -> Record:
        return self._make()

    def __getitem__(self, name: str) -> Any:
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._made)

    def __len__(self) -> int:
        return len(self._made)
