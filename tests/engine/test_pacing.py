"""The length of each call, on clocks that are made up."""

import math

import numpy as np
import pytest

from jaxbandits.engine.pacing import CALL_SECONDS, Pacer


def calls(seconds_of, rounds, batch_bytes=0, most_seconds=math.inf):
    pacer, noise, made = Pacer(batch_bytes, most_seconds), np.random.default_rng(0), []
    while rounds:
        count = min(pacer.rounds, rounds)
        made.append(seconds_of(count, len(made)) * noise.uniform(1, 1.1))
        pacer.note(count, made[-1])
        rounds -= count
    return np.array(made)


@pytest.mark.parametrize("batch_bytes", [0, 2**30])
@pytest.mark.parametrize("overhead", [0, 0.002, 0.02, 0.15, 1])
@pytest.mark.parametrize("each", [1e-7, 1e-4, 0.01])
def test_the_overhead_stays_under_a_twentieth(overhead, each, batch_bytes):
    work = 600 * max(overhead, CALL_SECONDS)
    made = calls(lambda count, _: overhead + count * each, int(work / each), batch_bytes)
    assert len(made) * overhead < 0.05 * made.sum()
    assert np.median(made) < 1.5 * max(CALL_SECONDS, overhead / 0.02)


def test_slow_rounds_are_not_taken_for_overhead():
    assert calls(lambda count, _: 0.5 * count, 200, 2**30).max() < 3


@pytest.mark.parametrize("slow_call", range(6))
def test_one_slow_call_is_soon_forgotten(slow_call):
    made = calls(lambda count, i: 0.15 + count * 1e-4 + 900 * (i == slow_call), 10**6, 2**30)
    assert len(made) < 40


def test_a_devices_limit_comes_first():
    assert calls(lambda count, _: 0.15 + count * 1e-4, 10**6, most_seconds=0.5)[5:].max() < 0.7


def test_the_call_of_one_round_does_not_lose_the_pace():
    assert calls(lambda count, _: 1e-3 + count * 1e-4, 1000)[2] > CALL_SECONDS / 2
