import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import assert_same, check, compiled, wide, wide_but
from jax import random

pytestmark = pytest.mark.usefixtures("x64")
SEEDS = np.array([0, 1, -1, 2**32 - 1, 2**40 + 5, 77, 78])
CHANCES = np.array([0.1, 0.0, 0.6, 0.3])


@pytest.mark.parametrize("lanes", [wide(1), 4])
def test_keys_and_bits_are_jaxs(lanes):
    def drawn(seed):
        key = random.key(seed)
        keys = random.split(key, (2, 3))
        kept = jnp.where(seed > 0, keys[0, 1], random.key(5))
        return (
            *map(
                random.key_data,
                (keys, random.fold_in(key, seed), random.key(seed.astype(np.int32))),
            ),
            *(random.bits(kept, (3, 5), f"uint{bits}") for bits in (8, 16, 32, 64)),
            jax.vmap(lambda key: random.bits(key, (2,)))(keys[1]),
            jax.vmap(random.fold_in, (None, 0))(random.PRNGKey(seed), jnp.arange(3)),
            *(random.uniform(key, (40,)), random.uniform(key, (), np.float32), key == kept),
            *(random.randint(key, (9,), -3, 1000), random.permutation(key, 30)),
            *(random.bernoulli(key, CHANCES), random.rademacher(key, (4,))),
            *(random.choice(key, 4, (6,), p=CHANCES), random.choice(key, 9, (3,), replace=False)),
            random.categorical(key, jnp.log(CHANCES), shape=(6,)),
        )

    check(drawn, SEEDS, lanes=[lanes])


SAMPLERS = {
    "closed forms": lambda key, dtype: [
        sampler(key, (9,), dtype)
        for sampler in (
            random.normal,
            random.exponential,
            random.laplace,
            random.gumbel,
            random.logistic,
        )
    ],
    "shaped": lambda key, dtype: (
        random.truncated_normal(key, -1, 2, (5,), dtype),
        random.multivariate_normal(
            key, jnp.zeros(2, dtype), jnp.eye(2, dtype=dtype) + 1, dtype=dtype
        ),
        random.pareto(key, 3, (5,), dtype),
    ),
    "gamma": lambda key, dtype: random.gamma(key, jnp.array([0.3, 1, 2.5, 40]), dtype=dtype),
    "beta": lambda key, dtype: random.beta(key, jnp.array([0.5, 3], dtype), dtype(2), dtype=dtype),
    "dirichlet": lambda key, dtype: random.dirichlet(key, jnp.array([1.0, 2, 3]), dtype=dtype),
    "student": lambda key, dtype: random.t(key, 5, (3,), dtype),
    "counts": lambda key, dtype: (
        random.poisson(key, jnp.array([0.5, 30], dtype)),
        random.binomial(key, jnp.array([5, 200], dtype), 0.3, dtype=dtype),
        random.geometric(key, jnp.array([0.2, 0.9], dtype)),
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, wide(np.float64)])
@pytest.mark.parametrize("name", wide_but(["closed forms", "gamma"], SAMPLERS))
def test_samplers_give_jaxs_draws(name, dtype):
    check(lambda seed: SAMPLERS[name](random.key(seed), dtype), SEEDS, ulps=64, floor=1, lanes=[4])


@pytest.mark.wide
def test_a_million_normal_draws_differ_from_xlas_only_in_their_last_places():
    def drawn(seed):
        return random.normal(random.key(seed), (2**16,), np.float32)

    seeds = np.arange(16)
    assert_same(compiled(drawn, seeds, lanes=16), [np.asarray(jax.vmap(drawn)(seeds))], ulps=4)


@pytest.mark.skipif(jax.__version_info__ < (0, 10), reason="JAX itself refuses it")
def test_a_key_read_out_of_range_is_filled_as_in_jax():
    def read(i):
        return jax.random.key_data(jnp.take(jax.random.split(jax.random.key(0), 3), i))

    check(read, np.int32([0, 2, 7]))
