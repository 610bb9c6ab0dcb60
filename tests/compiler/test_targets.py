import gc
import platform
import subprocess
import sys
import weakref
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import check, compiled, traced

from jaxbandits import compiler
from jaxbandits.compiler.kernel import emit

HOST = compiler.Target.host()
TABLE = np.arange(320.0).reshape(40, 8)


def varied(x, seed):
    """With random bits, a gather of rows and of elements, a scatter, a branch and a sine."""
    row = jax.random.randint(jax.random.key(seed), (), 0, 40)
    y = jax.lax.cond(row > 20, lambda: x.at[row].add(1), lambda: jnp.sin(x))
    return jnp.asarray(TABLE)[row] @ y[:8], y[row], jnp.exp(y).argmax()


ARGUMENTS = np.random.default_rng(0).normal(size=(21, 40)), np.arange(21)


def assembly(target):
    text, _ = emit(*traced(varied, ARGUMENTS), target, target.lanes)
    with mock.patch.object(compiler.CPU, "_written", lambda _, x, by: by.emit_assembly(x)):
        return target.compiled(text)


@pytest.mark.skipif("+avx2" not in HOST.features, reason="needs a processor with AVX2")
@pytest.mark.parametrize(
    ("cpu", "features", "register", "wider"),
    [("haswell", "+avx,+avx2,+fma", "ymm", "zmm"), ("x86-64", "+sse2", "xmm", "ymm")],
)
def test_code_for_older_processors_runs(x64, cpu, features, register, wider):
    target = compiler.CPU(HOST.triple, cpu, features)
    check(varied, *ARGUMENTS, target=target, lanes=[target.lanes], ulps=256, floor=1)
    text = assembly(target)
    assert register in text and wider not in text


@pytest.mark.parametrize(
    ("triple", "cpu"), [("aarch64-linux-gnu", "neoverse-n1"), ("arm64-apple-darwin", "apple-m1")]
)
def test_code_for_arm_is_produced(x64, triple, cpu):
    text = assembly(compiler.CPU(triple, cpu, "+neon")).lower()
    assert "fmla" in text and ".4s" in text and "fpcr" in text


def test_the_host_gets_its_widest_vectors(x64):
    flags = "+avx512f" in HOST.features, "+avx2" in HOST.features
    if platform.machine() != "x86_64":
        pytest.skip("the registers are named for x86")
    assert ("zmm" if flags[0] else "ymm" if flags[1] else "xmm") in assembly(HOST)


def test_both_kernels_take_the_branch_for_a_cpu(x64):
    def chosen(x):
        return jax.lax.platform_dependent(x, cpu=jnp.negative, default=jnp.square)

    x = np.arange(3.0)
    assert (compiled(chosen, x)[0] == -x).all()
    graph, _ = traced(lambda x: jax.lax.platform_dependent(x, tpu=jnp.sin, cuda=jnp.cos), [x])
    assert compiler.first_unsupported(graph).what == "the operation platform_index"


def test_arrays_of_the_wrong_form_never_reach_the_machine_code(x64):
    kernel = compiler.Kernel(*traced(lambda x: x + 1, [np.zeros((1, 3))]), HOST, 4)
    good = compiler.in_lanes(np.zeros((8, 3)), 4)
    assert (kernel(2, [good])[0] == 1).all()
    for groups, bad in (3, good), (2, good.astype(np.float32)), (2, good[::-1]), (0, good[:0]):
        with pytest.raises(ValueError, match="argument 0 must be"):
            kernel(groups, [bad])


def test_kernels_are_freed_safely_from_inside_a_reference_cycle(x64):
    """The collector finalises a cycle in an order of its own, which LLVM may not survive."""
    for _ in range(20):
        kernel = compiler.Kernel(*traced(lambda x: x + 1, [np.zeros((1, 3))]), HOST, 4)
        kernel.itself, freed = kernel, weakref.ref(kernel)
    del kernel
    gc.collect()
    assert freed() is None


@pytest.mark.wide
def test_it_works_beside_numba():
    pytest.importorskip("numba")
    script = """
import numba, jaxbandits as jb
double = numba.njit(lambda x: 2 * x)
assert double(1) == 2
env = jb.StochasticLinear([[1, 0], [0, 1]], [1, 0])
assert jb.simulate(env, jb.Constant([0, 1]), horizon=9, runs=40, backend="llvm").regret.max() == 9
assert double(1.5) == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)
