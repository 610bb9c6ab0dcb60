"""Settling tests: play more runs, look again, and stop as soon as the runs decide.

A test by betting may be looked at as often as one likes. Only its moments or counts are kept, so
memory does not grow with the runs.
"""

import bisect
import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, Self

import numpy as np

from jaxbandits.core.checks import as_integer
from jaxbandits.theory.bound import Side
from jaxbandits.theory.case import Case
from jaxbandits.verdicts.samples import CaseRuns, NewRuns, Player, Significance, Status

_MOST_RUNS = 2**32 - 2**29  # the numbers above are kept for tuning and searching
# From one look to the next, the runs grow by the least of these that promises to be enough.
_GROWTHS = 1.25, 1.5, 2.0
_FEWEST_NEW_RUNS = 16  # fewer would leave a processor's vectors part empty
_MULTIPLES = 2.0 ** np.arange(1, 21)  # of the runs so far, at which a progress bar may end
_MOST_LOOKS = 100  # that the least growth allows
_RUNS_TO_REFUTE = 2**14  # by default, where nothing else could come of more runs
_TILTED_SHARE = 0.5  # the most that tilted runs add to the default budget, as a share of it

# What more runs can do for an inconclusive test. For want of a range, say, they may be unable to
# confirm it, and could settle it only by a rare run that refutes it; or they may do nothing.
Outlook = Literal["settle", "refute", "nothing"]


class Test(Protocol):
    """A test that can take in more runs."""

    @property
    def sources(self) -> Sequence[CaseRuns]:
        """The runs of each case that it reads."""

    @property
    def rounds(self) -> np.ndarray: ...

    @property
    def runs(self) -> int:
        """The number that all of its cases have had."""

    @property
    def side(self) -> Side: ...

    @property
    def outlook(self) -> Outlook: ...

    @property
    def is_rare(self) -> bool:
        """Whether plain runs would be slow to refute it, and tilted ones may be had."""

    def next_run(self, case: Case) -> int: ...

    def plus(self, new: NewRuns) -> Self: ...

    def with_tilted_runs(self, player: Player, max_runs: int | None, budget: float) -> Self:
        """After a search among tilted runs, if it is about an event too rare for plain ones.

        It plays up to `max_runs` of them, or else that share of the default budget.
        """

    def status(self, runs: int | None = None) -> Status:
        """What it is, or would be with that many runs like those seen."""

    def verdict(self) -> Any: ...

    def constant(self) -> tuple[float, float] | None: ...


def is_inconclusive(test: Test) -> bool:
    return test.status() == "inconclusive"


def for_later_looks(significance: Significance, is_light: bool) -> Significance:
    """Student's test, unlike betting, errs anew at each look. So the looks share the level."""
    return significance._replace(
        level=significance.level / _MOST_LOOKS if is_light else significance.level
    )


def settle(
    tests: Sequence[Test],
    max_runs: int | None,
    ends_at_violation: bool = False,
    is_open: Callable[[Test], bool] = is_inconclusive,
    **options: object,
) -> tuple[list[Test], bool]:
    """The tests after more runs, and whether Ctrl-C cut that short.

    The `options` are the other arguments of `Verdict.settle`.
    """
    if max_runs is not None:
        max_runs = as_integer("max_runs", max_runs, 1, _MOST_RUNS)
    tests, by_result = list(tests), defaultdict(list)

    def is_worth_playing(test: Test) -> bool:
        if test.runs >= (max_runs or _MOST_RUNS) or not is_open(test):
            return False
        if (outlook := test.outlook) == "refute":
            return max_runs is not None or test.runs < _RUNS_TO_REFUTE
        return outlook == "settle"

    def play_on(places: list[int], player: Player) -> None:
        for i in places:
            tests[i] = tests[i].with_tilted_runs(player, max_runs, _TILTED_SHARE / len(places))
            if ends_at_violation and tests[i].status() == "violated":
                return
        places = [i for i in places if is_worth_playing(tests[i])]
        budget = 1.0 if max_runs is None else math.inf
        while places and budget > 0:
            goals = {i: min(_next_look(tests[i]), max_runs or _MOST_RUNS) for i in places}
            price = _price(_wanted(tests, goals), player)
            if price > budget:  # a last, shorter step
                steps = {i: (goals[i] - tests[i].runs) * budget / price for i in places}
                goals = {i: tests[i].runs + math.ceil(steps[i]) for i in places}
            budget -= price
            readers = defaultdict(list)
            for i in places:
                for source in tests[i].sources:
                    readers[source.case].append(i)
            expected = functools.partial(_rounds_to_come, [tests[i] for i in places], max_runs)
            for new in player.play(_wanted(tests, goals), expected):
                for i in readers[new.origin]:
                    if tests[i].next_run(new.origin) == new.numbers.start:
                        tests[i] = tests[i].plus(new)
            if ends_at_violation and any(tests[i].status() == "violated" for i in places):
                return
            places = [i for i in places if is_worth_playing(tests[i])]

    for place, test in enumerate(tests):
        if is_worth_playing(test) or (test.is_rare and is_inconclusive(test)):
            by_result[id(test.sources[0].data)].append(place)
    with contextlib.suppress(KeyboardInterrupt):
        for places in by_result.values():
            sources = [source for i in places for source in tests[i].sources]
            cases = [*dict.fromkeys(source.case for source in sources)]
            rounds = np.unique(np.concatenate([tests[i].rounds for i in places]))
            with sources[0].player(cases, rounds, **options) as player:
                play_on(places, player)
        return tests, False
    return tests, True


def how_to_settle(needs: Sequence[tuple[Test, int]]) -> str:
    """The call that would give each test the runs that it needs, and about how long that takes."""
    costs = [(runs - test.runs, x.cost) for test, runs in needs for x in test.sources]
    arguments = []
    if 2 * sum(runs * cost.share for runs, cost in costs) > 1:
        most = min(float(f"{2 * max(runs for _, runs in needs):.1g}"), _MOST_RUNS)
        arguments.append(f"max_runs={most:_.0f}")
    if any(cost.seconds is None for _, cost in costs):
        rounds = sum(
            (runs - test.runs) * x.case.horizon for test, runs in needs for x in test.sources
        )
        arguments.append("original=(env, policy)")
        return f"Call .settle({', '.join(arguments)}), which plays about {rounds:.1g} rounds."
    seconds = sum(runs * (cost.seconds or 0) for runs, cost in costs)
    return f"Call .settle({', '.join(arguments)}), which takes {duration(seconds)}."


def duration(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1):
        if seconds >= 1.5 * size:
            return f"about {float(f'{round(seconds / size):.2g}'):,.0f} {unit}"
    return "about a second"


def _next_look(test: Test) -> int:
    fewest = test.runs + _FEWEST_NEW_RUNS
    looks = [max(math.ceil(growth * test.runs), fewest) for growth in _GROWTHS]
    return next((runs for runs in looks[:-1] if test.status(runs) != "inconclusive"), looks[-1])


def _wanted(tests: list[Test], goals: dict[int, int]) -> list[tuple[Case, range]]:
    """Tests that have had the same runs of a case share the next ones."""
    stops: dict[tuple[Case, int], int] = defaultdict(int)
    for i, goal in goals.items():
        for source in tests[i].sources:
            start = source.case, tests[i].next_run(source.case)
            stops[start] = max(stops[start], goal)
    return [(case, range(start, stop)) for (case, start), stop in stops.items() if start < stop]


def _price(wanted: list[tuple[Case, range]], player: Player) -> float:
    return sum(len(runs) * player.share(case) for case, runs in wanted)


def _rounds_to_come(tests: list[Test], max_runs: int | None) -> int:
    """To within a factor of 2, which serves a progress bar."""

    def for_one(test: Test) -> int:
        runs = (max(test.runs, 1) * _MULTIPLES).astype(int).tolist()
        place = bisect.bisect(runs[:-1], False, key=lambda n: test.status(n) != "inconclusive")
        more = min(runs[place], max_runs or _MOST_RUNS) - test.runs
        return more * sum(source.case.horizon for source in test.sources)

    return sum(map(for_one, tests))
