"""How a problem is to be profiled."""

from dataclasses import dataclass
from typing import Literal

from ckprof.profiler.measure.peer import PeerFactory
from ckprof.registry.errors import InputError


@dataclass(frozen=True)
class Options:
    split_k: int | Literal["sweep"] = "sweep"
    """A sweep tries those of the instance's `split_choices` that the cost model says can help."""
    verify: bool = True
    time: bool = True
    hot_cache: bool = False
    """Time on one set of buffers, as CK does by default."""
    top: int | None = None
    """Try only this many candidates, the best by estimate."""
    first_pass: bool = False
    """Try candidates one by one, in the order of their estimates, until one passes."""
    prune: bool = True
    """Leave out the values of split-K that, by their estimates, cannot help."""
    quick: bool = False
    """Take a few short samples of each candidate, and hold no final round."""
    finals: bool = True
    """Hold the final round. Without it the candidates keep their brief times."""
    searched: bool = False
    """Whether every available instance takes part, so that the best may be stored as the winner."""
    peer: PeerFactory | None = None
    """Opens the vendor's library, if that is to be timed too."""
    shrink: bool = False
    """On the emulator, check a smaller problem of the same kind if this one is large."""
    resources: bool = True
    """On the emulator, also compile for the real target, to report registers and spills."""
    deadline_s: float | None = None
    """The time limit for one candidate's check and timing. The default depends on the size."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.split_k != "sweep" and not _is_positive(self.split_k):
            raise InputError(f"split_k must be 1 or more, or 'sweep'; found {self.split_k!r}")
        if self.top is not None and not _is_positive(self.top):
            raise InputError(f"top must be 1 or more; found {self.top!r}")


def _is_positive(value: object) -> bool:
    return isinstance(value, int) and value >= 1
