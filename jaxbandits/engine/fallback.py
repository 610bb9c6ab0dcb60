"""Choosing a program's back end, and saying why when the CPU kernel cannot take it."""

import warnings
from pathlib import Path

from jaxbandits.engine.backends import unsupported_in
from jaxbandits.engine.mistakes import is_users
from jaxbandits.engine.program import Code


class BackendChoice:
    """The `backend` argument of one call to `simulate`, which warns at most once."""

    def __init__(self, asked: str, platform: str) -> None:
        self._asked = "xla" if asked == "auto" and platform != "cpu" else asked
        self._has_warned = False

    def __call__(self, code: Code, pair_name: str) -> str:
        if self._asked == "xla":
            return "xla"
        if (lack := unsupported_in(code.advance)) is None:
            return "llvm"
        frames = lack.traceback.frames if lack.traceback else []
        places = [
            f" ({Path(frame.file_name).name}, line {frame.line_num})"
            for frame in frames
            if is_users(frame.file_name)
        ]
        cause = f"{pair_name}: the CPU kernel lacks {lack.what}{places[0] if places else ''}"
        if self._asked == "llvm":
            raise ValueError(f"{cause}. Use backend='auto' or 'xla'")
        if not self._has_warned:
            advice = "so this runs through XLA, which is slower. backend='xla' silences this"
            warnings.warn(f"{cause}, {advice}", UserWarning, stacklevel=1)
            self._has_warned = True
        return "xla"
