import math
import re

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from compiled import wide
from helpers import planned, small_env
from jax.extend.core import jaxpr_as_fun

import jaxbandits as jb
from jaxbandits.engine.backends.xla import in_small_batches, vmapped

ROUTES = jb.Paths(nx.DiGraph([(0, 1), (1, 3), (0, 2), (2, 3), (1, 2)]), 0, 3)
PAIRS = {
    "LinUCB": lambda: (small_env(), jb.LinUCB()),
    "ball": lambda: (jb.StochasticLinear(jb.Ball(3), [0.1, 0.2, 0.3]), jb.OFUL()),
    "routes": lambda: (
        jb.Adversarial(ROUTES, jb.UniformCosts(), "bandit"),
        jb.BlockReduction(block=9),
    ),
    "jumps": lambda: (jb.paper_instance("real"), jb.DynLinUCB()),
}


def on_xla(env, policy, runs=256):
    plan = planned(env, policy, runs, dtype="float32", backend="xla")
    return plan.options.context, plan.groups[0]


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.wide
def test_the_loop_lowers_for_cuda_and_tpu(name):
    context, group = on_xla(*PAIRS[name]())
    with context.entered():
        loop, shapes = vmapped(group.program.code.advance, group.program.advance_interface, 256)
        text = jax.export.export(jax.jit(loop), platforms=["cuda", "tpu"])(*shapes).mlir_module()
    assert "stablehlo.while" in text
    assert "lapack" not in text


@pytest.mark.parametrize(
    "env",
    [jb.paper_instance("real"), lambda key: jb.random_system(key, phi=3)],
    ids=["one", "drawn"],
)
@pytest.mark.wide
def test_the_start_of_a_dynamical_run_lowers_for_a_tpu(env):
    context, group = on_xla(env, jb.DynLinUCB(), runs=2)
    family = group.cells[0].family
    with context.entered():
        for traced in [group.program.code.start, *([family.traced] if family else [])]:
            export = jax.export.export(jax.jit(jaxpr_as_fun(traced.jaxpr)), platforms=["tpu"])
            assert "lapack" not in export(*jax.tree.leaves(traced.inputs)).mlir_module()


@pytest.mark.wide
def test_no_factorisation_in_a_batch_is_large_enough_to_wait_for_other_threads():
    arms = np.random.default_rng(0).normal(size=(32, 8))
    context, group = on_xla(jb.StochasticLinear(arms, arms[0]), jb.LinUCB())
    with context.entered():
        text = group.program.compiled_loop(group.width, context).executable.as_text()
    shapes = re.findall(r"= \(?f32\[([\d,]+)\].*lapack_", text)
    assert shapes
    for *matrices, rows, columns in (map(int, shape.split(",")) for shape in shapes):
        assert math.prod(matrices) * max(rows, columns) ** 3 < 2**13 or math.prod(matrices) == 1


@pytest.mark.parametrize("side", [3, wide(17)])
def test_small_batches_change_no_number(side, x64):
    def work(matrices):
        gram = matrices @ matrices.mT + jnp.eye(side)[None, None]
        solved = jax.lax.fori_loop(0, 2, lambda _, x: jnp.linalg.solve(gram, x), matrices)
        return solved, jnp.linalg.eigvalsh(gram), jnp.linalg.cholesky(gram)

    matrices = np.random.default_rng(0).normal(size=(7, 25, side, side))
    gram = matrices @ matrices.mT + np.eye(side)
    twice = np.linalg.solve(gram, np.linalg.solve(gram, matrices))
    expected = twice, np.linalg.eigvalsh(gram), np.linalg.cholesky(gram)
    for ours, theirs in zip(jax.jit(in_small_batches(work))(matrices), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
