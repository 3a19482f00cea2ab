"""`lw.Tape`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from lanewise.host import observing
from lanewise.host.watching import watchers

if TYPE_CHECKING:
    from lanewise.gradients.log import Log


class Tape:
    """`with tape:` records this thread's launches, copies and fills, for `gradient` to go back over.

    With `checkpoints`, its memory grows with the square root of their number, and `gradient` runs each again.
    """

    def __init__(self, *, checkpoints: bool = False) -> None:
        from lanewise.gradients.log import Log

        self._log: Log = Log(bool(checkpoints))
        self._has_recorded = False

    def __enter__(self) -> Self:
        if self._has_recorded:
            raise RuntimeError("a tape is recorded only once: make a new one")
        self._has_recorded = True
        from lanewise.gradients.following import follow_pytorch

        self._stop_following = follow_pytorch()
        observing.thread.tapes += (self._log,)
        watchers.append(self)
        observing.open_tapes.append(self._log)
        return self

    def __exit__(self, exception: object, *_: object) -> None:
        if self._stop_following:
            self._stop_following()
        observing.open_tapes.remove(self._log)
        watchers.remove(self)
        observing.thread.tapes = tuple(log for log in observing.thread.tapes if log is not self._log)
        if exception is None:
            with observing.paused():
                self._log.note_outside_changes()

    @property
    def nbytes(self) -> int:
        """The memory of the copies that it has made, of values that later writes would have destroyed."""
        return sum(kept.high - kept.low for kept in self._log.copies())

    def gradient(self, output: Any, inputs: Any, cotangent: Any = None) -> Any:
        """The gradient of `output`'s final value by each input's value on entry, arranged as `inputs` is.

        Either may be an array, or a tuple, list, dict or object of arrays. The elements of `output` are
        summed, each weighted by its element of `cotangent` if that is given.
        """
        from lanewise.gradients.requests import gradient

        if not self._has_recorded:
            raise RuntimeError("the tape has not been recorded: put launches in `with tape:` first")
        return gradient(self._log, output, inputs, cotangent)
