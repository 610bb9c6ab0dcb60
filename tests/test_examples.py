"""Run the `Examples:` sections of the public docstrings."""

import doctest
import inspect

import pytest

import jaxbandits as jb

STARTING_POINTS = [
    *["simulate", "grid", "rollout", "Result", "load", "check_bound", "check_order", "theorem"],
    *["LinUCB", "LinTS", "FPL", "DynLinUCB", "Policy", "Ridge", "FiniteSet", "Paths"],
    *["StochasticLinear", "Adversarial", "DynamicalLinear", "fit", "read_table"],
]


def examples(name):
    """The doctests of a public name and, for a class, of its members."""
    found = doctest.DocTestFinder().find(getattr(jb, name), name, globs={"__name__": "__main__"})
    return [test for test in found if test.examples]


@pytest.mark.parametrize("name", list(filter(examples, jb.__all__)))
@pytest.mark.wide
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # ELLIPSIS is also the default of `pytest --doctest-modules`.
    runner, report = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    for test in examples(name):
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)


def test_the_names_that_people_start_from_have_an_example():
    def has_one(name):
        docstring = inspect.cleandoc(getattr(jb, name).__doc__) if name in jb.__all__ else ""
        return ">>> " in docstring.partition("\nExamples:\n")[2]

    assert [name for name in STARTING_POINTS if not has_one(name)] == []
