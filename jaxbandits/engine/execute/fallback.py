"""Choosing a program's back end, and saying why when the CPU kernel cannot take it."""

import warnings
from pathlib import Path

from jaxbandits.engine.backends.batch import unsupported_in
from jaxbandits.engine.mistakes import is_users
from jaxbandits.engine.play.code import Code


class BackendChoice:
    """The `backend` argument of one call to `simulate`."""

    def __init__(self, asked: str, platform: str) -> None:
        self._asked = "xla" if asked == "auto" and platform != "cpu" else asked
        self.platform, self._causes = platform, list[str]()

    def backend_for(self, code: Code, pair_name: str) -> str:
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
        self._causes.append(cause)
        return "xla"

    def warn_of_fallback(self) -> None:
        """Once, however many pairs fell back."""
        if self._causes:
            advice = "so this runs through XLA, which is slower. backend='xla' silences this"
            warnings.warn(f"{self._causes[0]}, {advice}", UserWarning, stacklevel=4)
