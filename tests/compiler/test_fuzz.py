"""Random small programs beside JAX. Whole numbers keep every result exact.

`python tests/compiler/test_fuzz.py 1000 2000` tries that range of seeds. Add those that fail to
`SEEDS`.
"""

import random
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

sys.path.insert(0, str(Path(__file__).parents[1]))
from compiled import check, wide

SEEDS = [*range(6), *map(wide, range(6, 24))]
SEEDS += [pytest.param(seed, marks=pytest.mark.slow) for seed in range(24, 60)]


class Writer:
    """Writes a program while it is traced. `pool` holds the numbers, vectors and matrices so far.

    Each choice comes from a seed, so a branch or a loop's body is the same whenever it is traced.
    """

    def __init__(self, seed, pool, depth):
        self.rng, self.pool, self.depth = random.Random(seed), list(pool), depth
        self.size = next(len(x) for x in pool if x.ndim)

    def any(self, rank=None):
        fitting = [x for x in self.pool if rank in (None, x.ndim)]
        return self.rng.choice(fitting[-2:] if self.rng.random() < 0.6 else fitting)

    def grown(self, steps):
        simple = [self.arithmetic, self.view, self.reduction, self.read, self.update, self.update]
        for _ in range(steps):
            step = self.rng.choice(simple + [self.loop, self.branch, self.scan] * (self.depth > 0))
            self.pool += jax.tree.leaves(step())
        return self

    def inner(self, seed, given, like):
        writer = Writer(seed, [*self.pool, *given], self.depth - 1)
        writer.grown(writer.rng.randrange(5))
        kept = [x if writer.rng.random() < 0.25 else writer.any(x.ndim) for x in like]
        return [writer.updated(x) if writer.rng.random() < 0.3 else x for x in kept]

    def arithmetic(self):
        x = self.any()
        y = self.any(self.rng.choice([0, x.ndim]))
        return self.rng.choice(
            [
                lambda: x + y,
                lambda: x * y - 3,
                lambda: jnp.maximum(x, y),
                lambda: jnp.where(x > y, x // 2, y),
                lambda: lax.rem(x, jnp.broadcast_to(y, x.shape)),
                lambda: jnp.outer(self.any(1), self.any(1)) + self.any(2),
            ]
        )()

    def view(self):
        v, m = self.any(1), self.any(2)
        return self.rng.choice(
            [
                lambda: (m.T, v[::-1]),
                lambda: m.ravel()[1 : self.size + 1],
                lambda: m.reshape(-1)[::-1].reshape(m.shape),
                lambda: jnp.broadcast_to(v, m.shape),
                lambda: jnp.concatenate([v[1:], self.any(0)[None]]),
                lambda: (jnp.arange(self.size, dtype=v.dtype), jnp.zeros_like(m)),
                lambda: jnp.diagonal(m),
            ]
        )()

    def reduction(self):
        v, m, axis = self.any(1), self.any(2), self.rng.randrange(2)
        return self.rng.choice(
            [
                lambda: (v.sum(dtype=v.dtype), m.max(axis)),
                lambda: (m @ v, v @ self.any(1)),
                lambda: m @ self.any(2),
                lambda: v.argmax().astype(v.dtype),
                lambda: jnp.cumsum(m, axis, v.dtype),
                lambda: jnp.sort(v),
            ]
        )()

    def index(self):
        return self.any(0) % (self.size + 3) - 2

    def read(self):
        v, m, i = self.any(1), self.any(2), self.index()
        return self.rng.choice(
            [lambda: v[i], lambda: m[i], lambda: m[:, i], lambda: v[self.any(1)]]
        )()

    def update(self):
        return self.updated(self.any(self.rng.choice([1, 2])))

    def updated(self, x):
        if not x.ndim:
            return x + 1
        i, part = self.index(), self.any(x.ndim - 1)
        return self.rng.choice(
            [
                lambda: x.at[i].set(part),
                lambda: x.at[..., i].add(part),
                lambda: x.at[self.any(1) % 5].add(x),
                lambda: lax.dynamic_update_index_in_dim(x, x[0], i, 0),
            ]
        )()

    def carry(self):
        return self.rng.random(), [self.any() for _ in range(self.rng.randint(1, 4))]

    def loop(self):
        seed, first = self.carry()
        count = self.any(0) % 4
        return lax.fori_loop(0 * count, count, lambda i, c: self.inner(seed, [i, *c], c), first)

    def scan(self):
        seed, first = self.carry()

        def step(c, row):
            *c, y = self.inner(seed, [row, *c], [*c, row])
            return c, y

        return lax.scan(step, first, self.any(2), reverse=seed < 0.3)

    def branch(self):
        seed, like = self.carry()
        branches = [
            lambda n=n: self.inner(seed + n, like, like) for n in range(self.rng.randint(1, 2))
        ]
        branches.insert(self.rng.randrange(2), lambda: like)
        return lax.switch(self.any(0) % 4 - 1, branches)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(seed):
    rng = np.random.default_rng(seed)
    size, shared = rng.choice([2, 3, 5, 9, 18]), [i for i in range(1, 5) if rng.random() < 0.4]
    shapes = [(), (), (size,), (size,), (size, size)]
    arguments = [rng.integers(-9, 10, (7, *shape), np.int32) for shape in shapes]

    def program(*pool):
        writer = Writer(seed, pool, 2).grown(9)
        return [*writer.pool[-3:], writer.any(), writer.any()]

    arguments = [x[0] if i in shared else x for i, x in enumerate(arguments)]
    check(program, *arguments, shared=shared, lanes=[int(rng.choice([1, 2, 4, 8, 16]))])


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        try:
            test_a_random_program(seed)
        except Exception as error:
            print(seed, repr(error)[:200])
