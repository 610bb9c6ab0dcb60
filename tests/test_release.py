"""What a release promises. Run this file to pin new names; what is pinned is never changed.

1. A program that follows the released manual keeps working, or the changelog says how to upgrade.
2. What users stored with a release opens, whole, in every later one.

And a seed keeps giving the same draws.
"""

import inspect
import json
import re
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import stored_studies
import xarray as xr
from helpers import ARMS, THETA, Always, small_env

import jaxbandits as jb
from jaxbandits import cli

FIXTURES = Path(__file__).parent / "fixtures"
NEWEST_PINS = FIXTURES / "api-0.3.json"  # pins are only ever added, in a new file


def parameters(function):
    """Each as [kind, name], and its default if it has one."""
    return [
        [p.kind.name.lower(), p.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def members(kind):
    """Those that are documented and no public parent has, and those parents."""
    parents = [x for x in kind.__mro__[1:] if x.__name__ in jb.__all__]
    bases = [*parents, dict if issubclass(kind, dict) else tuple]
    for name in dir(kind):
        value = getattr(kind, name, None)
        if name.startswith("_") or any(hasattr(x, name) for x in bases):
            continue
        if (inspect.isroutine(value) or isinstance(value, property)) and inspect.getdoc(value):
            yield f".{name}", parameters(value) if inspect.isroutine(value) else []
    yield from ((f" is a {parent.__name__}", []) for parent in parents)


def surface():
    found = {}
    for name in jb.__all__:
        found[name] = parameters(thing := getattr(jb, name))
        if inspect.isclass(thing):
            found |= {name + member: signature for member, signature in members(thing)}
    for name, command in cli._parser()._subparsers._group_actions[0].choices.items():
        for action in command._actions:
            found |= {f"jaxbandits {name} {x}": [] for x in action.option_strings or [action.dest]}
    return found


def accepts_the_same_calls(old, new):
    old, new = ([p for p in x if not p[1].startswith("_")] for x in (old, new))  # private
    required = [p for p in old if len(p) == 2]
    new = [p[:2] if p[:2] in required else p for p in new]  # gaining a default breaks no call
    positional = [p for p in old if "positional" in p[0]]
    added_have_defaults = all(len(p) == 3 or p[0].startswith("var") for p in new if p not in old)
    return (
        new[: len(positional)] == positional and all(p in new for p in old) and added_have_defaults
    )


def pins_in(files):
    return [pin for file in files for pin in json.loads(file.read_text()).items()]


def upgrade_steps_since(pins):
    """The text under "Upgrading", in each release of the changelog after that of a file of pins."""
    text = (Path(__file__).parent.parent / "CHANGELOG.md").read_text(encoding="utf-8")
    later = text.split(f"\n## {pins.stem.removeprefix('api-')}\n")[0]
    return "".join(re.findall(r"(?ms)^### Upgrading$(.*?)(?=^#|\Z)", later))


def test_every_pinned_name_accepts_the_same_calls_or_has_an_upgrade_step():
    now, files = surface(), sorted(FIXTURES.glob("api*.json"))
    for file in files:
        pins, steps = pins_in([file]), upgrade_steps_since(file)
        broken = [x for x, old in pins if x not in now or not accepts_the_same_calls(old, now[x])]
        assert [name for name in broken if f"`{name}`" not in steps] == []
    assert not set(jb.__all__) - dict(pins_in(files)).keys(), "run this file to pin new names"


@pytest.mark.parametrize(
    "new, kept",
    [
        (lambda a, b=1, e=0, *, d=3, c=2: None, True),
        (lambda a=0, b=1, *, c=2: None, True),
        (lambda a, b, *, c=2: None, False),
        (lambda b, a=1, *, c=2: None, False),
        (lambda a, e=0, b=1, *, c=2: None, False),
        (lambda a, b=5, *, c=2: None, False),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
    ],
)
def test_a_break_is_told_from_an_addition(new, kept):
    assert accepts_the_same_calls(parameters(lambda a, b=1, *, c=2: None), parameters(new)) == kept


@pytest.fixture
def stored(tmp_path):
    """What `jaxbandits run study.toml --out .` wrote in format 1."""
    return shutil.copytree(FIXTURES / "format-1", tmp_path / "stored")


def test_a_result_of_format_1_opens_whole(stored):
    result = jb.load(stored / "result.nc")
    table = pd.read_csv(stored / "summary.csv")
    for column in "mean", "sem", "q50", "bound":
        np.testing.assert_allclose(result.summary()[column], table[column], rtol=1e-9)
    assert set(result.data) == {"regret", "steady_state_regret", "action", "reward"}
    assert (result.settings["seed"], len(result.cases)) == (7, 12)
    arms = result.cases[0].environment["arguments"]["actions"]["arguments"]["arms"]
    assert arms.tolist() == [[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.25]]
    assert result.check().status != "violated"


def test_a_result_of_format_2_opens_whole():
    result = jb.load(FIXTURES / "format-2" / "result.nc")
    table = pd.read_csv(FIXTURES / "format-2" / "summary.csv")
    for column in "mean", "sem", "q50", "bound":
        np.testing.assert_allclose(result.summary()[column], table[column], rtol=1e-9)
    assert result["arm"].dims == ("a/b", "policy", "reg", "run", "round") and len(result.cases) == 8
    assert result.cases[-1].environment["arguments"]["theta"].tolist() == [0.5, 0.25]


@pytest.mark.wide
def test_a_checkpoint_of_format_1_resumes_without_playing(stored, played):
    before = jb.load(stored / "result.nc")
    assert cli.main(["run", str(stored / "study.toml"), "--out", str(stored)]) == 0
    assert not played
    xr.testing.assert_equal(jb.load(stored / "result.nc").data, before.data)


@pytest.mark.wide
def test_a_study_of_format_1_gives_the_same_numbers(stored):
    assert cli.main(["run", str(stored / "study.toml"), "--out", str(stored / "again")]) == 0
    again, before = (jb.load(folder / "result.nc").data for folder in (stored / "again", stored))
    xr.testing.assert_allclose(again, before, rtol=1e-5, atol=1e-6)  # noise is drawn in float32


STUDIES = sorted(FIXTURES.glob("release-*/studies/*"))
each_study = pytest.mark.parametrize("folder", STUDIES, ids=lambda x: f"{x.parts[-3]}-{x.name}")


@each_study
def test_a_stored_result_gives_its_summary_and_survives_another_save(folder, tmp_path):
    jb.load(folder / "result.nc").save(tmp_path / "again.nc")
    table = pd.read_csv(folder / "summary.csv")
    for result in jb.load(folder / "result.nc"), jb.load(tmp_path / "again.nc"):
        for column in "mean", "sem", "q50", "bound":
            np.testing.assert_allclose(result.summary()[column], table[column], rtol=1e-9)
        assert all("gap" not in case.truth for case in result.cases)
        verdict = jb.check_bound(result, lambda t, max_gap: max_gap * t / 99, holds="expectation")
        assert verdict.status != "consistent" and np.isfinite(verdict.interval).all()


@pytest.mark.wide
@each_study
def test_a_stored_checkpoint_resumes_with_todays_constants(folder, tmp_path, played):
    arguments = stored_studies.arguments(folder.name)
    saved = shutil.copytree(folder / "checkpoint", tmp_path / "checkpoint")
    resumed = jb.simulate(**arguments, checkpoint=saved)
    assert not played
    xr.testing.assert_equal(resumed.regret, jb.load(folder / "result.nc").regret)
    fresh = jb.simulate(**arguments)
    xr.testing.assert_allclose(resumed.data, fresh.data, rtol=1e-5, atol=1e-6)
    np.testing.assert_equal([*map(vars, resumed.cases)], [*map(vars, fresh.cases)])
    with pytest.raises(ValueError, match="different study"):
        jb.simulate(**arguments | {"trace": "usage"}, checkpoint=saved)


@pytest.mark.wide
@each_study
def test_a_stored_result_replays_and_is_settled(folder):
    arguments, result = stored_studies.arguments(folder.name), jb.load(folder / "result.nc")
    original = arguments["env"], arguments["policy"]
    assert result.replay(7, original=original, **result.cases[-1].labels).mismatch is None
    verdict = jb.check_bound(result, lambda t, max_gap: max_gap * t / 99, holds="expectation")
    assert verdict.settle(original=original, probes=arguments.get("probes")).status == "violated"


def drawn_pairs():
    """`release-0.1/runs.npz` holds what `rewards_of` gave for each."""
    routes = jb.Paths(nx.DiGraph([(0, 1), (1, 3), (0, 2), (2, 3), (1, 2)]), 0, 3)
    fresh = jb.StochasticLinear(jb.FreshArms(3, 9), THETA, noise="student", delay=2)
    return {
        "family": (jb.random_instance, jb.LinTS()),
        "fresh": (fresh, jb.SlidingWindowLinUCB(20)),
        "routes": (jb.Adversarial(routes, jb.UniformCosts(), "semi"), jb.ResamplingFPL()),
        "weights": (jb.Adversarial(ARMS, jb.BernoulliCosts(), "bandit"), jb.Exp3()),
        "jumps": (jb.paper_instance("real"), jb.DynLinUCB()),
    }


def rewards_of(env, policy):
    options = {"horizon": 200, "runs": 24, "seed": 5, "record": 4, "trace": "reward"}
    return jb.simulate(env, policy, **options)["reward"].values


@pytest.mark.parametrize("name", drawn_pairs())
def test_a_seed_gives_the_runs_that_release_0_1_gave(name):
    with np.load(FIXTURES / "release-0.1" / "runs.npz") as before:
        # Noise is drawn in float32, whose last places differ between versions of JAX.
        np.testing.assert_allclose(rewards_of(*drawn_pairs()[name]), before[name], 1e-5, 1e-5)


def interrupted_study(folder):
    """In `release-0.1/checkpoint`, the first policy is finished and the second is under way."""
    policies = {"own": Always(1), "built in": jb.LinUCB()}
    return jb.simulate(small_env(), policies, horizon=3000, runs=6, record=3, checkpoint=folder)


def test_an_unfinished_checkpoint_with_own_code_from_release_0_1_resumes(tmp_path):
    resumed = interrupted_study(
        shutil.copytree(FIXTURES / "release-0.1" / "checkpoint", tmp_path / "c")
    )
    assert resumed.settings["backend"] == "llvm+xla"  # so the finished runs were not played again
    xr.testing.assert_equal(resumed.data, interrupted_study(None).data)


if __name__ == "__main__":
    released = pins_in(set(FIXTURES.glob("api*.json")) - {NEWEST_PINS})
    added = sorted(pin for pin in surface().items() if pin not in released)
    lines = (f"{json.dumps(name)}: {json.dumps(signature)}" for name, signature in added)
    NEWEST_PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
