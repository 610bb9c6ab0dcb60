import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import ON_GPU, check, traced, wide
from jax import lax

from jaxbandits import compiler

pytestmark = pytest.mark.usefixtures("x64")


def collatz(n):
    def step(c):
        return lax.cond(c[0] % 2, lambda: 3 * c[0] + 1, lambda: c[0] // 2), c[1] + 1

    return lax.while_loop(lambda c: c[0] != 1, step, (n, 0))[1]


def swapping(x, n):
    """Carries that read each other, and themselves out of order."""
    return lax.fori_loop(
        0,
        n,
        lambda _, c: (c[1], c[0][::-1] + c[2][0], c[2].T + c[0][0]),
        (x, x + 1, jnp.outer(x, x)),
    )


def ring(x, n):
    def step(t, c):
        rows, total = c
        return rows.at[(t * n) % len(x)].set(total), total + rows[(t * n) % len(x)]

    return lax.fori_loop(0, 3 * n, step, (x, 1.0))


def updates_in_branches(x, n):
    branches = [lambda y: y, lambda y: y.at[n].add(1), lambda y: y.at[0].set(y[1]) * 2]
    return lax.fori_loop(0, 5, lambda t, y: lax.switch(n - t, branches, y), x), x


FUNCTIONS = {
    "a loop that never ends outside its branch": lambda x, n: lax.cond(
        n > 0, collatz, jnp.negative, n
    ),
    "swapping": swapping,
    "a ring buffer": ring,
    "updates in branches": updates_in_branches,
    "nested loops": lambda x, n: lax.fori_loop(
        0, n, lambda i, y: lax.fori_loop(i, n, lambda j, z: z.at[j].add(i), y), x
    ),
    "the first carry is read too": lambda x, n: lax.fori_loop(
        0, n, lambda i, y: y.at[i].add(x[i - 1]), x
    ),
    "one array as two carries": lambda x, n: lax.fori_loop(
        0, n, lambda i, c: (c[0].at[i].add(1), c[1] * 2), (x + 1,) * 2
    ),
    "scan": lambda x, n: lax.scan(lambda c, y: (c + y * n, (c, x * c)), 0.0, x),
    "scan backwards": lambda x, n: lax.scan(
        lambda c, y: (c - y, c), 1.0 * n, x, reverse=True, unroll=2
    ),
    "empty scan": lambda x, n: lax.scan(lambda c, y: (c + y, c), 1.0 * n, x[:0]),
    "vmapped loop": lambda x, n: jax.vmap(collatz)(abs(x).astype(int) + abs(n) + 1),
    "vmapped branch": lambda x, n: jax.vmap(lambda y: lax.cond(y > n, lambda: y, lambda: -y))(x),
    "a long chain": lambda x, n: [x := x[::-1] + n for _ in range(300)][-1],
}


@pytest.mark.parametrize("size", [wide(3), 20])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_runs_that_part_ways_each_get_their_own_answer(name, size):
    x, n = np.random.default_rng(0).integers(-4, 5, (9, size)).astype(float), np.arange(-2, 7)
    check(FUNCTIONS[name], x, n)
    check(FUNCTIONS[name], x[0], n, shared=(0,), lanes=[8])
    check(FUNCTIONS[name], x, n[5], shared=(1,), lanes=[8])


@jax.custom_vjp
def clipped(x):
    return x


clipped.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),))


@pytest.mark.wide
def test_gradients():
    def loss(x, m):
        y = lax.scan(lambda c, row: (jnp.tanh(c + row @ x), c), 0.0, m)[1]
        y = jax.checkpoint(jax.nn.gelu)(y) + jnp.sort(x) + jax.nn.relu(clipped(3 * x))[x.argmax()]
        gram = m @ m.T + jnp.outer(x, x) + jnp.eye(len(x))
        solved = jnp.linalg.solve(gram, y) @ x + jnp.linalg.slogdet(gram)[1]
        return solved + jax.nn.logsumexp(y) + x.prod() + lax.lgamma(1 + x @ x)

    rng = np.random.default_rng(0)
    both = jax.value_and_grad(loss)
    check(both, rng.normal(size=(5, 4)), rng.normal(size=(5, 4, 4)), ulps=2**10, floor=1)


def heap_bytes(function, size):
    graph, interface = traced(function, (np.zeros((1, size)), np.ones(1, int)))
    return compiler.Kernel(
        graph, interface._replace(in_place=(0,)), compiler.Target.host(), 4
    ).heap_bytes


@pytest.mark.parametrize("guarded", [False, True])
def test_a_large_carry_is_updated_where_it_lies(guarded):
    def step(t, x):
        return (
            lax.cond(x[t] >= 0, lambda: x.at[t + 1].add(1), lambda: x)
            if guarded
            else x.at[t].add(x[0])
        )

    assert heap_bytes(lambda x, n: lax.fori_loop(0, n, step, x), 10**5) < 1000
    assert heap_bytes(lambda x, n: lax.fori_loop(0, n, lambda t, y: y[::-1], x), 10**5) > 10**5


@pytest.mark.wide
@pytest.mark.skipif(ON_GPU, reason="32 threads would take 2 GiB")
def test_a_state_far_larger_than_any_stack():
    def work(x):
        return lax.fori_loop(0, 3, lambda _, y: y[::-1] + 1, x + jnp.arange(2**22))[::99_999]

    check(work, np.arange(3.0), lanes=[4])
