"""How many rounds to play in each call of the compiled loop. It changes no number."""

import math

CALL_SECONDS = 0.1  # so that progress shows and Ctrl-C is prompt
_OVERHEAD_SHARE = 0.02  # a call is made longer until its overhead is at most this share of it
_QUICK_SECONDS = 0.03 * CALL_SECONDS  # one such call shows that the overhead is small
# The first call has no pace to go by, so it is short: fewer rounds still if the state is large.
_FIRST_CALL_ROUNDS, _FIRST_CALL_BYTES = 64, 2**26
_FASTEST_GROWTH = 16  # of the rounds from one call to the next
_JITTER = 0.15  # the share of a call's time below which its rounds cannot be measured


class Pacer:
    """A call takes an overhead, such as work that its rounds share, and a time for each round.

    If no call so far was quick, the next plays just one round. Its time, beside that of a longer
    call, tells the overhead from the time for a round.

    Attributes:
        rounds: For the next call.
    """

    def __init__(self, batch_bytes: int, most_seconds: float = math.inf) -> None:
        self.rounds = min(_FIRST_CALL_ROUNDS, 1 + _FIRST_CALL_BYTES // (1 + batch_bytes))
        self._most_seconds = most_seconds
        self._quickest, self._of_one_round = math.inf, math.inf
        self._of_several: tuple[int, float] | None = None  # the last such call

    def note(self, rounds: int, seconds: float) -> None:
        self._quickest = min(self._quickest, seconds)
        if rounds > 1:
            self._of_several = rounds, seconds
        else:
            if self._of_one_round < math.inf:  # a slow spell must not hold it at one for ever
                self._of_several = None
            self._of_one_round = min(self._of_one_round, seconds)

        if self._quickest <= _QUICK_SECONDS:
            rounds, seconds = self._of_several or (rounds, seconds)
            wanted = rounds * min(CALL_SECONDS / seconds, _FASTEST_GROWTH)
        elif self._of_one_round == math.inf:
            wanted = 1
        elif self._of_several is None:
            wanted = 2
        else:
            rounds, seconds = self._of_several
            each = max(seconds - self._of_one_round, _JITTER * seconds) / (rounds - 1)
            overhead = max(self._of_one_round - each, 0)
            length = min(max(CALL_SECONDS, overhead / _OVERHEAD_SHARE), self._most_seconds)
            wanted = (length - overhead) / each
        self.rounds = max(1, int(wanted))
