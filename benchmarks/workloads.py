"""Each function runs one comparison, and gives its table."""

import contextlib
import os
from functools import partial

import jax
import networkx as nx
import numpy as np
import rivals
from baselines import numba_loop

import jaxbandits as jb
from jaxbandits.policies.dynlinucb import epoch_length
from jaxbandits.studies.benchmark import instance, radii, textbook_jax
from jaxbandits.studies.timing import engine, race, table

SHAPES = [(3, 6, 4096, 10_000), (8, 32, 2048, 5_000), (32, 128, 512, 2_000)]


def linucb_on(dim, count, runs, horizon, policy=None, **options):
    env = jb.StochasticLinear(*instance(dim, count))
    return engine(env, policy or jb.LinUCB(), runs, horizon, **options)


def linucb():
    rows = []
    linucb_on(2, 2, 1, 1)()  # so that no first call pays for an import
    for dim, count, runs, horizon in SHAPES:
        job, ours = (
            (*instance(dim, count), runs, horizon),
            partial(linucb_on, dim, count, runs, horizon),
        )
        kernels, fallback = (ours(), ours(dtype="float32")), ours(backend="xla")
        warm, _ = race(*kernels, fallback, textbook_jax(*job), numba_loop(*job))
        again, _ = race(*kernels, numba_loop(*job), repeats=7)  # these three are quick
        warm[[0, 1, 4]] = np.minimum(warm[[0, 1, 4]], again)
        double, single, xla, textbook, loop = costs = warm * 1e9 / runs / horizon
        ratios = [f"{x:.1f}" for x in (loop / double, loop / single, textbook / xla)]
        rows.append(
            [
                f"{dim}, {count}",
                f"{runs} × {horizon}",
                *(f"{x:.{int(x < 100)}f}" for x in costs),
                *ratios,
            ]
        )
    heads = ["dim, arms", "runs × rounds", "float64", "float32", "XLA", "textbook JAX", "Numba"]
    return table([*heads, "Numba / float64", "Numba / float32", "textbook / XLA"], rows)


EXTREMES = [*((*x[:2], 1, 10**6) for x in SHAPES), (8, 32, 4, 10**6), (128, 1024, 64, 1000)]


def extremes():
    rows = []
    for dim, count, runs, horizon in EXTREMES:
        loop = numba_loop(*instance(dim, count), runs, horizon)
        warm, _ = race(linucb_on(dim, count, runs, horizon), loop, same_job=runs > 4, repeats=7)
        costs = (f"{x:,.0f}" for x in warm * 1e9 / runs / horizon)
        rows.append([f"{dim}, {count}", f"{runs} × {horizon}", *costs, f"{warm[1] / warm[0]:.2f}"])
    return table(["dim, arms", "runs × rounds", "simulate", "Numba", "Numba / simulate"], rows)


class Undrawn(jb.StochasticLinear):
    def draw(self, key):
        return 0.0


def noise():
    rows = []
    for dim, count, runs, horizon in SHAPES:
        envs = (kind(*instance(dim, count)) for kind in (jb.StochasticLinear, Undrawn))
        plays = (engine(env, jb.LinUCB(), runs, horizon, dtype="float32") for env in envs)
        drawn, undrawn = race(*plays, same_job=False, repeats=7)[0] * 1e9 / runs / horizon
        shown = f"{drawn:.1f}", f"{undrawn:.1f}", f"{drawn / undrawn:.2f}"
        rows.append([f"{dim}, {count}", *shown])
    return table(["dim, arms", "float32", "with no noise drawn", "ratio"], rows)


def fresh_arms(runs=512, horizon=1000):
    theta = instance(8, 32)[1]
    ours = engine(jb.StochasticLinear(jb.FreshArms(8, 32), theta), jb.LinUCB(), runs, horizon)
    return runs, horizon, ours, partial(rivals.fresh_linucb, theta, 32, radii(8, horizon), runs)


def thompson(runs=2048, horizon=2000):
    ours = linucb_on(8, 32, runs, horizon, jb.LinTS())
    return runs, horizon, ours, partial(rivals.thompson, *instance(8, 32), runs, horizon)


def grid(runs=256, horizon=10_000, rival=rivals.grid_fpl, their_runs=256):
    graph = nx.DiGraph(
        [(20 * i + j, 20 * k + m) for (i, j), (k, m) in nx.grid_2d_graph(20, 20).edges]
    )
    graph = nx.DiGraph(sorted(graph.edges))
    paths, rng = jb.Paths(graph, 0, 399), np.random.default_rng(0)
    costs = rng.uniform(size=(horizon, 760)) * rng.uniform(size=760)
    tails, heads = np.array(paths.edges).T
    order = np.argsort(tails, kind="stable")
    ours = engine(jb.Adversarial(paths, costs), jb.FPL(0.01), runs, horizon)
    theirs = partial(rival, tails[order], heads[order], costs[:, order].copy(), 0.01, their_runs)
    return runs, horizon, ours, theirs


def dynamical(runs=1024, horizon=10**6):
    env = jb.paper_instance("real")
    with jax.enable_x64(True):
        beta = jax.device_get(jb.DynLinUCB().radius(env.problem(horizon)))
    ends = np.unique(
        epoch_length(np.arange(1, horizon), env.spectral_radius, 0).cumsum().clip(0, horizon)
    )
    lengths, arms = np.diff(ends, prepend=0), env.actions.arms
    # The law of (last reward, next state), a round at a time.
    step = np.vstack([env.omega, env.A]), np.vstack([env.theta, env.B]) @ arms.T
    laws = [(np.eye(4, 3, -1), np.zeros((4, 6)), np.zeros((4, 4)))]
    for _ in range(lengths.max()):
        state, action, covariance = laws[-1]
        noise = np.diag([env.noise_std**2] + [env.state_noise_std**2] * 3)
        spread = step[0] @ covariance[1:, 1:] @ step[0].T + noise
        laws.append((step[0] @ state[1:], step[0] @ action[1:] + step[1], spread))
    state, action, covariance = map(np.array, zip(*laws, strict=True))
    tables = state, action.swapaxes(1, 2).copy(), np.linalg.cholesky(covariance + 1e-30 * np.eye(4))
    job = arms, env.best_value - arms @ env.h, np.log(horizon), beta(ends - lengths), lengths
    ours = engine(env, jb.DynLinUCB(), runs, horizon, "steady_state_regret")
    return runs, horizon, ours, partial(rivals.dynlinucb, *job, *tables, runs)


OTHERS = {
    "LinUCB, 32 fresh arms in 8 dimensions": fresh_arms,
    "Thompson sampling, 32 arms in 8 dimensions": thompson,
    "FPL, 20 by 20 grid": grid,
    "DynLin-UCB, advertising instance": dynamical,
}


def others():
    rows = []
    for name, workload in OTHERS.items():
        runs, horizon, *contenders = workload()
        ours, loop = race(*contenders, repeats=2)[0] * 1e9 / runs / horizon
        rows.append(
            [
                name,
                f"{runs} × {horizon}",
                *(f"{x:,.{int(x < 10)}f}" for x in (ours, loop)),
                f"{loop / ours:.1f}",
            ]
        )
    return table(["workload", "runs × rounds", "simulate", "Numba", "Numba / simulate"], rows)


def on_one_core(play):
    def restricted():
        cores = os.sched_getaffinity(0)
        allow({min(cores)})
        regrets = play()
        allow(cores)
        return regrets

    def allow(cores):
        for thread in os.listdir("/proc/self/task"):  # XLA's own threads too
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)

    return restricted


def delayed(delay):
    return engine(jb.StochasticLinear(*instance(8, 32), delay=delay), jb.LinUCB(), 256, 100_000)


def windowed(window):
    return linucb_on(8, 32, 256, 100_000, jb.SlidingWindowLinUCB(window))


def ratios():
    rows = []

    def row(question, first, second, scale=1.0, **options):
        names, plays = zip(first, second, strict=True)
        seconds = race(*plays, **options)[0] * [1, scale]
        shown = [f"{name}: {x:.3g} s" for name, x in zip(names, seconds, strict=True)]
        rows.append([question, *shown, f"{seconds[1] / seconds[0]:.2f}"])

    sweep = jb.grid(jb.LinUCB, reg=np.geomspace(0.5, 2, 64))
    plain, swept = linucb_on(8, 32, 4096, 5000), linucb_on(8, 32, 64, 5000, sweep)
    pair = ("4,096 runs of one policy", plain), ("64 runs each of 64 policies", swept)
    row("Does a sweep cost more?", *pair, same_job=False)
    row("Do the cores help?", ("all cores", plain), ("one core", on_one_core(plain)))
    for dim, count, _, _ in SHAPES:
        ours = "jaxbandits", linucb_on(dim, count, 1, 100_000)
        theirs = "textbook JAX", textbook_jax(*instance(dim, count), 1, 100_000)
        question = f"Is a single run fast, with {count} arms in {dim} dimensions?"
        row(question, ours, theirs, same_job=False)
    for name, play in ("delay", delayed), ("sliding window", windowed):
        pair = (("100 rounds", play(100)), ("10,000 rounds", play(10_000)))
        row(f"Does a longer {name} cost more?", *pair, same_job=False)
    _, _, ours, theirs = grid(rival=rivals.dijkstra_fpl, their_runs=2)
    pair = ("jaxbandits", ours), ("a loop over SciPy's Dijkstra", theirs)
    row("How fast is FPL on the grid?", *pair, 128, repeats=1)
    real = jb.paper_instance("real")
    slow = real.replace(A=real.A * 0.99 / real.spectral_radius)
    for name, env in ("on the advertising instance", real), ("at a spectral radius of 0.99", slow):
        job = env, jb.DynLinUCB(), 1024, 10**6, "steady_state_regret"
        pair = ("jumping", engine(*job)), ("round by round", engine(*job, jump=False))
        row(f"What does DynLin-UCB gain by jumping, {name}?", *pair, repeats=1)
    return table(["question", "A", "B", "B / A"], rows)
