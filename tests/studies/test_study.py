import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import ARMS, small_env

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.studies.study import built_in, read_study

STUDY = """
horizon = 200
runs = 16

[environment]
type = "StochasticLinear"
actions = "arms.csv"
theta = [0.25, 0.5, -0.125]

[policies.optimist]
type = "LinUCB"
reg = { sweep = [0.1, 1, 10] }
"""


@pytest.fixture
def run(tmp_path, capsys):
    pd.DataFrame(ARMS, columns=list("xyz")).to_csv(tmp_path / "arms.csv", index=False)

    def run(text, *options):
        (tmp_path / "study.toml").write_bytes(text.encode())
        code = main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), *options])
        return code, "".join(capsys.readouterr())

    return run


@pytest.mark.wide
def test_a_study_settles_its_verdicts_if_asked(tmp_path, capsys):
    text = (
        "horizon = 200\nruns = 2\nsettle = {}\n[policy]\ntype = 'FPL'\neta = 0.1\n[environment]\n"
    )
    text += (
        "type = 'Adversarial'\nactions = [[-1], [1]]\ncosts = {{ type = 'Zigzag', lead = 10 }}\n"
    )
    for value, status in ("20", "inconclusive"), ("true", "consistent"):
        (study := tmp_path / "s.toml").write_text(text.format(value))
        assert main(["run", str(study), "--out", str(tmp_path)]) == 0
        [row] = pd.read_csv(tmp_path / "verdicts.csv").itertuples()
        assert row.status == status and (row.runs == 20) == (value == "20")
        assert f"FPL: {status}" in capsys.readouterr().out
        assert f"<td>{status}</td>" in (tmp_path / "report.html").read_text(encoding="utf-8")
    study.write_text(text.format("'yes'"))
    assert main(["run", str(study)]) == 1 and "settle, unless" in capsys.readouterr().err


def test_a_study_is_its_call_to_simulate_and_resumes(run, tmp_path):
    out = tmp_path / "out"
    assert "3 cells of 16 runs, 9,600 rounds" in run(STUDY, "--dry-run")[1] and not out.exists()
    assert run(STUDY)[0] == 0
    policies = {"optimist": jb.grid(jb.LinUCB, reg=[0.1, 1, 10])}
    expected = jb.simulate(small_env(), policies, horizon=200, runs=16)
    assert jb.load(out / "result.nc").data.identical(expected.data)
    np.testing.assert_allclose(pd.read_csv(out / "summary.csv")["mean"], expected.summary()["mean"])
    assert "Theorem 12" in (out / "report.html").read_text()

    saved = {path: path.stat().st_mtime_ns for path in out.glob("checkpoint/*.npz")}
    assert run("\ufeff" + STUDY.replace("\n", "\r\n"))[0] == 0
    assert saved == {path: path.stat().st_mtime_ns for path in out.glob("checkpoint/*.npz")} != {}
    code, message = run(STUDY.replace("200", "100"))
    assert code == 1 and "different study" in message

    assert main(["plot", str(out), "--log"]) == 0
    assert (out / "against-reg.pdf").read_bytes().startswith(b"%PDF")
    assert {"regret.png", "summary.tex"} < {path.name for path in out.iterdir()}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("horizon", "Horizon", "'Horizon' is not known: the nearest is 'horizon'"),
        ('"LinUCB"', '"LinUBC"', "'LinUBC' is not known: the nearest is 'LinUCB'"),
        ("reg =", "rag =", "policies.optimist: the key 'rag' is not known: the nearest is 'reg'"),
        ("sweep", "swep", "'sweep' or 'file', but has only swep"),
        ("theta =", "#", "environment needs the key 'theta'"),
        ("0.1, 1", "-1, 1", "policies.optimist: reg must be positive"),
        ("runs = 16", "", "'runs' is needed"),
        ("runs = 16", "runs = 1e15", "GiB of memory"),
        ("runs = 16", "runs = 16\nformat = 2", "upgrade"),
        ("runs = 16", "runs: 16", "line 3"),
        ("arms.csv", "arm.csv", "there is no file"),
        ('"arms.csv"', '{ file = "arms.csv", columns = ["x", "zz"] }', "the nearest is 'z'"),
        ('"LinUCB"', '"absent:Policy"', "cannot import absent:Policy"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, tmp_path, old, new, cause):
    code, message = run(STUDY.replace(old, new))
    assert code == 1 and cause in message and not (tmp_path / "out").exists()


@pytest.mark.wide
def test_an_own_policy_beside_the_file_runs_on_a_local_cluster(run, tmp_path):
    (tmp_path / "my_policies.py").write_text(
        "import jaxbandits as jb\n"
        "class Stubborn(jb.Uniform):\n"
        "    reg: float\n"
        "    def select(self, state, actions, t, noise):\n"
        "        return actions.action(self.reg > 0.5), state\n"
    )
    code, message = run(STUDY.replace("LinUCB", "my_policies:Stubborn"), "--workers", "1")
    assert code == 0, message
    assert jb.load(tmp_path / "out" / "result.nc").summary()["mean"].tolist() == [50, 0, 0]


@pytest.mark.wide
def test_nested_sweeps_instances_and_graph_files(tmp_path):
    (tmp_path / "links.csv").write_text("from,to,km\na,b,1\nb,d,1\na,c,1.5\nc,d,1.5\n")
    (tmp_path / "study.toml").write_text("""
horizon = 10
runs = 1
[environments]
drawn = { type = "random_instance", dim = { sweep = [2, 3] } }
fixed = { type = "random_instance", key = 7 }
[environments.roads]
type = "routing_instance"
graph = "links.csv"
source = "a"
target = "d"
weight = "km"
[policy]
type = "BlockReduction"
learner = { type = "FPL", eta = { sweep = [0.1, 1], name = "rate" } }
""")
    arguments = read_study(tmp_path / "study.toml").arguments
    assert [policy.learner.eta for _, policy in arguments["policy"].cells] == [0.1, 1]
    assert arguments["env"]["drawn"].cells[1][1](key=jax.random.key(0)).actions.dim == 3
    assert arguments["env"]["fixed"].actions.dim == 5
    assert sorted(arguments["env"]["roads"].costs.base) == [0.5, 0.5, 0.75, 0.75]


@pytest.mark.wide
@pytest.mark.parametrize("name", built_in())
def test_a_built_in_study_is_listed_copied_and_read(name, tmp_path, capsys):
    copy = tmp_path / "mine.toml"
    assert main(["studies"]) == main(["studies", name, "--out", str(copy)]) == 0
    assert read_study(copy).title in capsys.readouterr().out
    assert main(["studies", name, "--out", str(copy)]) == 1


@pytest.fixture
def result_of(tmp_path):
    def result_of(name):
        with warnings.catch_warnings(action="error", category=UserWarning):
            assert main(["run", name, "--runs", "4", "--out", str(tmp_path)]) == 0
        return jb.load(tmp_path / "result.nc")

    return result_of


def test_every_built_in_study_has_a_test():
    assert {*built_in()} == {"linucb", "dynamical", "routing", "digits", "tournament"}


@pytest.mark.wide
def test_the_linucb_study_shows_that_the_theorems_radius_is_safe_and_too_wide(result_of):
    summary = result_of("linucb").summary()
    regret, bound = (summary[x].unstack("multiplier") for x in ("mean", "bound"))
    assert regret.shape == (4, 4) and (regret[0.3] < regret[1]).all()
    assert (regret[1] < bound[1]).all() and bound.drop(columns=1).isna().all(axis=None)


@pytest.mark.wide
def test_the_dynamical_study_has_a_bound_only_with_a_true_radius_and_a_long_hold(result_of):
    result = result_of("dynamical")
    bounded = result.summary("steady_state_regret").dropna(subset="bound")
    assert bounded.index.tolist() == [(0.667, 1), (0.8, 1), (0.9, 1)]
    assert (bounded["mean"] < bounded["bound"]).all()
    alone = jb.simulate(jb.paper_instance("real"), jb.DynLinUCB(rho=0.8), horizon=100_000, runs=4)
    np.testing.assert_allclose(result.regret.sel(rho=0.8, extra_hold=0), alone.regret, rtol=1e-9)


@pytest.mark.slow
def test_the_routing_study_shows_that_full_feedback_costs_least(result_of):
    summary = result_of("routing").summary()
    assert summary.loc["full: FPL", "high"] < summary.drop("full: FPL")["low"].min()
    assert len(summary) == 4 and (summary["mean"] < summary["bound"]).all()


@pytest.mark.wide
def test_the_digits_study_shows_learners_beating_chance(result_of):
    errors = result_of("digits").summary()["mean"] / 5000
    assert errors["Uniform"] == pytest.approx(0.9, abs=4 * (0.09 / 20_000) ** 0.5)
    assert errors[["LinUCB", "LinTS"]].max() < errors["Uniform"] / 2


@pytest.mark.slow
def test_the_tournament_runs(tmp_path):
    assert main(["run", "tournament", "--out", str(tmp_path)]) == 0
    table = jb.load(tmp_path / "result.nc").table()
    assert len(table) == 3 * 14 and not table["best"].xs("Greedy", level="policy").all()


@pytest.mark.wide
def test_the_network_is_drawn_by_use():
    graph = jb.backbone()
    env = jb.routing_instance(graph, "New York", "Los Angeles", "dist", amplitude=0, jitter=0)
    [ax] = jb.simulate(env, jb.FTL(), horizon=500, runs=1, trace="usage").plot_network(graph).axes
    assert sum(line.get_linewidth() > 6 for line in ax.lines) == 4  # by Washington and Houston


def test_the_confidence_picture_shrinks_onto_the_truth():
    env = jb.StochasticLinear(jb.Ball(2), [0.6, 0.3], 0.3)
    early, late = (
        ax.patches[0].get_path() for ax in jb.plot_confidence(env, jb.OFUL(), [2, 500]).axes
    )
    assert (
        late.contains_point((0.6, 0.3)) and late.get_extents().width < early.get_extents().width / 3
    )
