"""The NVIDIA kernel. Tests that launch it need a driver, and are skipped where there is none."""

import json
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import CASES, play
from compiled import wide_but
from helpers import Always, planned, small_env
from llvmlite.binding import llvm_version_info

import jaxbandits as jb
from jaxbandits import compiler
from jaxbandits.cli import main
from jaxbandits.engine import dispatch
from jaxbandits.engine.backends import Hardware, backends_for, cuda_driver, cuda_kernel
from jaxbandits.engine.backends.base import DeviceError
from jaxbandits.studies.benchmark import instance

HAS_GPU = bool(Hardware.here("cuda").gpus)
IS_STAND_IN = HAS_GPU and cuda_driver.device_numbered(0).name == "software GPU"
STAND_IN = Path(__file__).parents[4] / "shared" / "software-gpu" / "run"
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs NVIDIA's driver")
needs_stand_in = pytest.mark.skipif(not IS_STAND_IN, reason="needs the stand-in for that driver")

# Each with the most accesses to scattered addresses that a round may make.
WORKLOADS = {
    "3x6": (jb.StochasticLinear(*instance(3, 6)), jb.LinUCB(), 11),
    "8x32": (jb.StochasticLinear(*instance(8, 32)), jb.LinUCB(), 82),
    "32x128": (jb.StochasticLinear(*instance(32, 128)), jb.LinUCB(), 815),
    "LinTS": (jb.StochasticLinear(*instance(8, 32)), jb.LinTS(reg=None), 68),
    "Exp3": (jb.Adversarial(jb.Simplex(8), jb.UniformCosts(), "bandit"), jb.Exp3(), 8),
    "FPL": (jb.Adversarial(jb.TopM(14, 3), jb.UniformCosts()), jb.FPL(), 16),
}


@pytest.fixture
def on_a_gpu_machine(monkeypatch):
    """JAX's default device passes for an NVIDIA GPU, so that "auto" takes the kernel."""
    monkeypatch.setattr(Hardware, "here", lambda name: Hardware("gpu", 1))


def ptx_of(env, policy, dtype, stride=32):
    plan = planned(env, policy, 2048, dtype=dtype)
    program = plan.groups[0].program
    with plan.options.context.entered():
        graph = compiler.graph_of(program.code.advance.jaxpr)
        return compiler.DeviceCode(graph, program.advance_interface, stride, False).ptx


def assembled(ptx, chip, folder):
    """What NVIDIA's assembler says of it."""
    if not shutil.which("ptxas"):
        pytest.skip("needs ptxas")
    (folder / "k.ptx").write_text(ptx)
    command = ["ptxas", "-v", f"-arch=sm_{chip}", "k.ptx"]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr


@pytest.mark.parametrize("name", wide_but(["3x6"], WORKLOADS))
def test_float32_gives_old_ptx_with_no_float64_no_call_and_no_local_memory(name, on_a_gpu_machine):
    ptx = ptx_of(*WORKLOADS[name][:2], "float32")
    assert ".version 6.0" in ptx and "fma.rn.ftz.f32" in ptx
    assert not re.findall(r"\.f64|\bcall\b|\.local|\.approx|\.full", ptx)


@pytest.mark.wide
def test_three_chips_take_it_and_a_small_state_needs_few_registers(on_a_gpu_machine, tmp_path):
    for stride in 32, 1024:
        ptx = ptx_of(*WORKLOADS["3x6"][:2], "float32", stride)
        reports = [assembled(ptx, chip, tmp_path) for chip in (75, 80, 90)]
        assert all(" 0 bytes spill stores" in report for report in reports)
        if llvm_version_info >= (20,):  # from an older LLVM's code, the assembler takes about 120
            assert int(re.search(r"Used (\d+)", reports[0])[1]) <= 96


@pytest.mark.parametrize(
    ("name", "hardware", "runs", "expected"),
    [
        ("auto", Hardware("cpu"), 10**6, "llvm on cpu, xla on cpu"),
        ("auto", Hardware("gpu", 1), 2047, "llvm on cpu, xla on cpu"),
        ("auto", Hardware("gpu", 1), 2048, "cuda on cpu, xla on gpu"),
        ("auto", Hardware("gpu", 0, "none"), 2048, "xla on gpu"),
        ("auto", Hardware("tpu"), 2048, "xla on tpu"),
        ("cuda", Hardware("cpu", 1), 1, "cuda on cpu"),
        ("xla", Hardware("gpu"), 1, "xla on gpu"),
    ],
)
def test_the_choice_of_back_end_and_of_jaxs_own_device(name, hardware, runs, expected):
    chosen = backends_for(name, hardware, runs)
    assert ", ".join(f"{x.name} on {x.platform}" for x in chosen) == expected


def test_auto_counts_the_runs_of_all_cells(on_a_gpu_machine):
    policies = {"a": Always(0), "b": Always(1)}
    names = [planned(small_env(), policies, x).groups[0].program.backend.name for x in (1023, 1024)]
    assert names == ["llvm", "cuda"]


@pytest.mark.skipif(HAS_GPU, reason="there is a driver")
def test_with_no_driver_cuda_is_refused_and_auto_warns_once_and_goes_on(monkeypatch):
    with pytest.raises(ValueError, match=r"backend='cuda' cannot run.*(driver|cuda-bindings)"):
        play(small_env(), Always(), backend="cuda")
    monkeypatch.setattr(Hardware, "here", lambda name: Hardware("gpu", 1))
    assert_auto_goes_on("driver|cuda-bindings")


def test_a_state_of_too_many_arrays_is_refused_before_any_play(on_a_gpu_machine):
    class Scattered(Always):
        def init(self, problem, key):
            return [0.0] * 300

    with pytest.raises(ValueError, match="NVIDIA kernel lacks room for more than 256 separate"):
        planned(small_env(), Scattered(), backend="cuda")


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.raises(ValueError, match=r"cuda-bindings is missing.*\[gpu\]"):
        play(small_env(), Always(), backend="cuda")


def assert_auto_goes_on(cause):
    policies = {"a": Always(), "b": jb.Uniform()}
    with pytest.warns(UserWarning, match=cause) as warned:
        result = play(small_env(), policies, runs=1024)
    assert (len(warned), result.settings["backend"]) == (1, "llvm")
    assert result.data.identical(play(small_env(), policies, runs=1024, backend="llvm").data)


@needs_gpu
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", CASES)
def test_both_kernels_play_the_same_runs(name, dtype):
    env, policy, options = CASES[name]
    ours, theirs = (play(env, policy, backend=x, dtype=dtype, **options) for x in ("cuda", "llvm"))
    assert ours.settings["backend"] == "cuda"
    tolerance = 1e-9 if dtype == "float64" else 1e-4
    for variable in theirs.data:
        np.testing.assert_allclose(ours[variable], theirs[variable], tolerance, tolerance)


@needs_stand_in
@pytest.mark.parametrize("name", WORKLOADS)
def test_what_a_round_asks_of_memory(name, tmp_path, monkeypatch):
    *pair, most_scattered = WORKLOADS[name]
    monkeypatch.setenv("SOFTWARE_GPU_LOG", str(tmp_path / "log"))
    options = {"horizon": 1100, "runs": 32, "dtype": "float32"}  # past the first rebuild
    assert play(*pair, backend="cuda", **options).data.identical(play(*pair, **options).data)
    _, *launches = map(json.loads, (tmp_path / "log").read_text().splitlines())
    each = {key: sum(x[key] for x in launches) / 32 / 1100 for key in launches[0]}
    assert each["scattered"] <= most_scattered and each["float64"] == each["local_bytes"] == 0
    assert name != "3x6" or each["global"] < 30


class Noisy(Always):
    """A small program whose runs differ, and which has shared state too."""

    def init(self, problem, key):
        return jnp.zeros(20), jnp.zeros(())

    def select(self, state, actions, t, noise):
        return actions.action(jax.random.randint(noise, (), 0, 6, jnp.int32) + self.arm), state

    def update(self, state, actions, action, feedback):
        return state[0].at[action.index].add(feedback.reward), state[1] + 1

    def metrics(self, state):
        return {"total": state[0].sum() / state[1]}


def family(key):
    return jb.StochasticLinear(np.eye(6), jax.random.uniform(key, (6,)), theta_bound=3)


def assert_as_on_cpu(env=family, **options):
    result = play(env, Noisy(), backend="cuda", **options)
    options |= {"executor": None, "checkpoint": None}
    assert result.settings["backend"] == "cuda"
    assert result.data.identical(play(env, Noisy(), backend="llvm", **options).data)
    return result


@needs_gpu
class TestInTheEngine:
    @pytest.mark.parametrize(
        "options",
        [
            {"runs": 1},
            {"runs": 5000, "horizon": 3},
            {"horizon": 300, "record": 300, "trace": ["action", "pulls"]},
            {"probes": {"worst": jb.Probe(lambda step: step.feedback.reward, "min")}},
        ],
        ids=["one run", "large groups", "every round", "a probe"],
    )
    def test_it_is_the_cpus_result(self, options):
        assert_as_on_cpu(**options)

    def test_a_weight_that_decays_ends_as_on_the_cpu(self):
        class Decays(Always):
            def init(self, problem, key):
                return jax.random.uniform(key, (6,))

            def select(self, state, actions, t, noise):
                return actions.action(state.argmax()), state * 0.75 + (t < 0)

        ours, theirs = (play(family, Decays(), horizon=2700, backend=x) for x in ("cuda", "llvm"))
        assert ours.data.identical(theirs.data)

    def test_a_checkpoint_passes_between_the_kernels(self, tmp_path, monkeypatch):
        monkeypatch.setattr(dispatch, "STRETCH_SECONDS", 0)
        whole, submit = play(family, Noisy(), horizon=400), dispatch.Dispatcher._submitted

        def until_saved(self, job):
            if job.snapshot and job.until is None:
                raise KeyboardInterrupt
            return submit(self, job)

        for first, second in ("cuda", "llvm"), ("llvm", "cuda"):
            options = {"horizon": 400, "checkpoint": tmp_path / first}
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(dispatch.Dispatcher, "_submitted", until_saved)
                play(family, Noisy(), backend=first, **options)
            resumed = play(family, Noisy(), backend=second, **options)
            assert resumed.settings["backend"] == "cuda+llvm" and resumed.data.identical(whole.data)

    def test_its_results_replay_and_settle_and_a_bad_action_is_traced(self):
        result = play(family, Noisy(), backend="cuda", runs=8)
        with warnings.catch_warnings(action="error"):
            assert result.replay(3).data["regret"][-1] == result.regret[3, -1]
        verdict = jb.check_bound(result, lambda t: 0.4 * t, holds="expectation")
        assert (verdict.status, verdict.settle().status) == ("inconclusive", "consistent")
        with pytest.raises(FloatingPointError, match=r"in round \d+ of run \d+"):
            play(family, Noisy(1), backend="cuda")

    def test_searches_find_what_they_do_on_the_cpu(self):
        def gap(size):
            return jb.StochasticLinear(np.eye(6), size * jnp.eye(6)[0], theta_bound=1)

        options = {"horizon": 10, "backend": "cuda"}
        over = {"size": jb.Range(0, 1)}
        found = jb.worst_case(gap, Noisy(), over=over, budget=50_000, **options)
        assert found.parameters["size"] > 0.95 and found.result.settings["backend"] == "cuda"
        tuned = jb.tune(small_env(), jb.grid(lambda k: Always(k), k=[0, 1, 2]), runs=64, **options)
        assert [policy.arm for policy in tuned.values()] == [1]

    def test_a_rare_chance_is_the_cpus(self):
        pair = jb.StochasticLinear(np.eye(2), [2, 0]), jb.ExploreThenCommit(8)
        options = {"horizon": 20, "above": 20, "budget": 20 * 2**13}
        ours, theirs = (jb.tail(*pair, backend=x, **options).probability for x in ("cuda", "llvm"))
        assert ours == pytest.approx(theirs) == pytest.approx(3.17e-5, rel=0.2)

    def test_launches_are_short_until_the_kernel_has_been_checked(self, monkeypatch):
        cuda_kernel._compiled.cache_clear()
        checked, enforce = [], cuda_kernel.CrossCheck.enforce
        monkeypatch.setattr(
            cuda_kernel.CrossCheck, "enforce", lambda *x: checked.append(enforce(*x))
        )
        counts = []
        for horizon in 100, 100, 2500, 3000:
            assert_as_on_cpu(horizon=horizon, runs=2)
            counts.append(len(checked))
        assert counts == [1 + 2, 1 + 2, 1 + 2 + 31, 1 + 2 + 31]

    def test_the_benchmark_races_every_back_end(self, capsys):
        assert main(["benchmark", "--shape", "2", "3", "--runs", "64", "--horizon", "20"]) == 0
        names = re.findall(r"\| 2, 3 \| ([\w ]+) \|", capsys.readouterr().out)
        assert names == ["cuda", "llvm", "xla", "textbook JAX"]


@needs_stand_in
class TestOnAnyDevice:
    def test_every_device_is_used_by_threads_and_by_an_executor(self, tmp_path, monkeypatch):
        monkeypatch.setenv("SOFTWARE_GPU_COUNT", "2")
        monkeypatch.setattr(dispatch, "STRETCH_SECONDS", 0)
        with ThreadPoolExecutor(2) as threads:
            for name, executor in ("own", None), ("executor", threads):
                monkeypatch.setenv("SOFTWARE_GPU_LOG", str(tmp_path / name))
                assert_as_on_cpu(runs=128, horizon=300, executor=executor)
                launches = map(json.loads, (tmp_path / name).read_text().splitlines())
                assert {x["device"] for x in launches} == {0, 1}

    @pytest.mark.parametrize("in_stretches", [False, True])
    def test_a_full_device_means_smaller_batches(self, in_stretches, tmp_path, monkeypatch):
        monkeypatch.setenv("SOFTWARE_GPU_MIB", "1")
        monkeypatch.setenv("SOFTWARE_GPU_LOG", str(tmp_path / "log"))
        monkeypatch.setattr(dispatch, "STRETCH_SECONDS", 0)
        assert_as_on_cpu(
            runs=1000, horizon=100, checkpoint=tmp_path / "c" if in_stretches else None
        )
        assert json.loads((tmp_path / "log").read_text().splitlines()[-1])["threads"] <= 256

    def test_a_start_that_did_not_fit_gives_its_memory_back(self, monkeypatch):
        class Large(Always):
            def init(self, problem, key):
                return jax.random.uniform(key, (4, 60))

        monkeypatch.setenv("SOFTWARE_GPU_MIB", "1")
        monkeypatch.setattr("jaxbandits.engine.runs._ROUNDS_OF_SHORT_START", 0)
        assert (play(small_env(), Large(), backend="cuda", runs=512).regret[:, -1] == 15).all()

    def test_and_then_a_clear_error(self, monkeypatch):
        monkeypatch.setenv("SOFTWARE_GPU_MIB", "0")
        with pytest.raises(MemoryError, match=r"no room for even 32 runs.*backend='llvm'"):
            play(small_env(), Always(), backend="cuda")
        monkeypatch.setattr(Hardware, "here", lambda name: Hardware("gpu", 1))
        assert_auto_goes_on("no room")

    @pytest.fixture
    def tampered(self, monkeypatch):
        def tamper(pattern, replacement):
            def loaded(self, device, ptx):
                load(self, device, re.sub(pattern, replacement, ptx))

            monkeypatch.setattr(cuda_driver.Function, "__init__", loaded)
            cuda_kernel._compiled.cache_clear()

        load = cuda_driver.Function.__init__
        yield tamper
        cuda_kernel._compiled.cache_clear()

    @pytest.mark.parametrize(
        ("pattern", "replacement", "cause"),
        [
            (r"add\.rn\.f64", "sub.rn.f64", "runs differ from the CPU kernel's"),
            (r"\.version", ".nonsense", "cuModuleLoadData gave CUDA_ERROR_INVALID_PTX"),
        ],
    )
    def test_a_wrong_kernel_gives_no_result(
        self, tampered, pattern, replacement, cause, monkeypatch
    ):
        tampered(pattern, replacement)
        with pytest.raises(DeviceError, match=cause):
            play(small_env(), Always(), backend="cuda")
        monkeypatch.setattr(Hardware, "here", lambda name: Hardware("gpu", 1))
        assert_auto_goes_on(cause)

    @pytest.mark.parametrize("in_stretches", [False, True])
    def test_a_fault_that_shows_only_late_is_caught_too(
        self, tampered, in_stretches, tmp_path, monkeypatch
    ):
        class Late(Always):
            def select(self, state, actions, t, noise):
                return actions.action((t == 1777).astype(int)), state

        tampered(r"\b177[67];", "9999;")
        play(small_env(), Late(), backend="cuda", runs=2, horizon=1000)
        monkeypatch.setattr(dispatch, "STRETCH_SECONDS", 0)
        folder = tmp_path if in_stretches else None
        with pytest.raises(DeviceError, match="differ"):
            play(small_env(), Late(), backend="cuda", runs=2, horizon=5000, checkpoint=folder)

    def test_a_failed_launch_spoils_the_device_and_no_result(self):
        script = """
import re, pytest, jaxbandits as jb
from jaxbandits.engine.backends import Hardware, cuda_driver
load = cuda_driver.Function.__init__
astray = lambda ptx: re.sub(r"(st.global\\S*\\s+\\[%rd\\d+)\\]", r"\\1+800000000]", ptx)
cuda_driver.Function.__init__ = lambda self, device, ptx: load(self, device, astray(ptx))
pair, options = (jb.StochasticLinear([[1], [2]], [1]), jb.Constant([1])), dict(horizon=9, runs=2048)
with pytest.raises(RuntimeError, match="ILLEGAL_ADDRESS"):
    jb.simulate(*pair, backend="cuda", **options)
Hardware.here = lambda name: Hardware("gpu", 1)
with pytest.warns(UserWarning, match="ILLEGAL_ADDRESS"):
    assert (jb.simulate(*pair, **options).regret[:, -1] == 9).all()
"""
        subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.wide
@pytest.mark.skipif(
    HAS_GPU or not (STAND_IN.exists() and shutil.which("ptxas") and shutil.which("cc")),
    reason="needs the stand-in for NVIDIA's driver",
)
def test_some_of_these_pass_on_the_stand_in():
    chosen = "(asks_of_memory and 3x6) or (wrong_kernel and differ) or smaller_batches"
    command = [STAND_IN, sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    assert "4 passed" in subprocess.run(command, capture_output=True, text=True).stdout
