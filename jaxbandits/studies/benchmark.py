"""`jaxbandits benchmark`: LinUCB on each back end that this machine has, beside textbook JAX."""

import functools
import platform
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.engine.backends import Hardware, cuda_driver
from jaxbandits.engine.context import default_device
from jaxbandits.engine.host import cores
from jaxbandits.environments.stochastic import StochasticLinear
from jaxbandits.policies.linucb import LinUCB
from jaxbandits.studies.timing import Contender, engine, race, table
from jaxbandits.theory.case import versions

HORIZONS = {(3, 6): 2000, (8, 32): 1000, (32, 128): 250}  # by dimension and number of arms
_RUNS_ON_CPU, _RUNS_ON_ACCELERATOR = 2**11, 2**17


def instance(dim: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit arms, and a unit theta."""
    points = np.random.default_rng(0).normal(size=(count + 1, dim))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points[1:], points[0]


def radii(dim: int, horizon: int) -> np.ndarray:
    """LinUCB's, for such an instance with unit noise, reg = 1 and delta = 0.01."""
    t = np.arange(1, horizon + 1)
    return 1 + np.sqrt(2 * np.log(100) + dim * np.log(1 + t / dim))


def textbook_jax(arms: np.ndarray, theta: np.ndarray, runs: int, horizon: int) -> Contender:
    """`vmap` of a `scan` in float32, with a Sherman-Morrison inverse and tabulated radii."""
    features, truth = jnp.asarray(arms, jnp.float32), jnp.asarray(arms @ theta, jnp.float32)
    dim = len(theta)

    def one_round(state: tuple, inputs: tuple[Array, Array]) -> tuple[tuple, None]:
        (v_inverse, b, regret), (radius, noise) = state, inputs
        bonus = radius * jnp.sqrt(((features @ v_inverse) * features).sum(axis=1))
        arm = jnp.argmax(features @ (v_inverse @ b) + bonus)
        x = features[arm]
        u = v_inverse @ x
        v_inverse = v_inverse - jnp.outer(u, u) / (1 + x @ u)
        return (v_inverse, b + (truth[arm] + noise) * x, regret + truth.max() - truth[arm]), None

    @jax.jit
    @jax.vmap
    def one_run(key: Array) -> Array:
        inputs = jnp.asarray(radii(dim, horizon), jnp.float32), jax.random.normal(key, (horizon,))
        (_, _, regret), _ = jax.lax.scan(one_round, (jnp.eye(dim), jnp.zeros(dim), 0.0), inputs)
        return regret

    keys = jax.random.split(jax.random.key(0), runs)

    def play() -> np.ndarray:
        with jax.default_matmul_precision("highest"):  # or some GPUs keep only three digits
            return np.asarray(one_run(keys))

    return play


def report(
    shapes: list[tuple[int, int]], dtype: str, runs: int | None, horizon: int | None
) -> Iterator[str]:
    """Lines of Markdown, each as soon as it is known."""
    hardware, on_jax = Hardware.here("cuda"), default_device().device_kind
    devices = {"cuda": cuda_driver.device_numbered(0).name} if hardware.gpus else {}
    devices |= {"llvm": "cpu", "xla": on_jax, "textbook JAX": on_jax}
    counts = {
        name: runs or (_RUNS_ON_CPU if device == "cpu" else _RUNS_ON_ACCELERATOR)
        for name, device in devices.items()
    }
    libraries = ", ".join(f"{name} {version}" for name, version in versions().items())
    gpus = f"NVIDIA GPUs: {hardware.gpus}" if hardware.gpus else f'No "cuda", as {hardware.problem}'
    yield f"LinUCB in {dtype}, and textbook JAX in float32 on one device. {libraries}."
    yield f"Cores: {cores()}, {platform.machine()}. {gpus}.\n"
    heads = ["dim, arms", "contender", "device", "runs × rounds", "ns a round of a run"]
    yield table([*heads, "speed over textbook JAX", "first call adds (s)"], [])
    for dim, count in shapes:
        (arms, theta), rounds = instance(dim, count), horizon or HORIZONS.get((dim, count), 1000)
        ours = functools.partial(engine, StochasticLinear(arms, theta), LinUCB(), dtype=dtype)
        contenders = [
            ours(number, rounds, backend=name, record=1)
            if name != "textbook JAX"
            else textbook_jax(arms, theta, number, rounds)
            for name, number in counts.items()
        ]
        warm, first = race(*contenders)
        costs = warm * 1e9 / rounds / np.array([*counts.values()])
        for (name, device), cost, extra in zip(devices.items(), costs, first, strict=True):
            job = f"{dim}, {count} | {name} | {device} | {counts[name]:,} × {rounds:,}"
            yield f"| {job} | {cost:,.2f} | {costs[-1] / cost:.3g} | {max(extra, 0):.1f} |"
