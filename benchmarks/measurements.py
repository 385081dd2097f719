"""What `measure` found, in the form that is committed and that the report is made from."""

from dataclasses import dataclass, replace
from typing import Self

from benchmarks.layers import Layer
from ckprof.profiler.measure.results import Report
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.ops.gemm.problem import GemmProblem


@dataclass(frozen=True)
class Measurement:
    """One layer's winner and the peer, timed in turns in one process."""

    layer: str
    card: str
    winner: str
    status: str
    time_us: float | None
    spread: float | None
    peer: str
    peer_us: float | None
    floor_us: float
    set_aside: str | None
    """The kind of untypical layer that this is, if the means leave it out."""
    second_peer: str | None = None
    second_peer_us: float | None = None

    @classmethod
    def of(cls, layer: Layer, report: Report) -> Self:
        result, peer, second = report.results[0], report.peer, report.second_peer
        return cls(
            layer=layer.key,
            card=report.device.name,
            winner=result.instance.summary() + f", split-K {result.split_k}" * (result.split_k > 1),
            status=result.status,
            time_us=round(result.timing.time_us, 2) if result.timing else None,
            spread=round(result.timing.spread, 4) if result.timing else None,
            peer=peer.name if peer else "none",
            peer_us=round(peer.timing.time_us, 2) if peer and peer.timing else None,
            floor_us=round(report.floor_us, 2),
            set_aside=_set_aside(layer),
            second_peer=second.name if second else None,
            second_peer_us=round(second.timing.time_us, 2) if second and second.timing else None,
        )

    @property
    def group(self) -> str:
        workload, op, _ = self.layer.split("/", 2)
        direction = op.removeprefix("grouped_conv_").removeprefix("fmha_")
        return workload if op == workload else f"{workload}, {direction}"

    @property
    def name(self) -> str:
        return self.layer.split("/", 2)[2]

    @property
    def speedup(self) -> float | None:
        return self.peer_us / self.time_us if self.peer_us and self.time_us else None

    @property
    def beside_second_peer(self) -> Self:
        return replace(self, peer=self.second_peer or "none", peer_us=self.second_peer_us)


def _set_aside(layer: Layer) -> str | None:
    problem = layer.problem
    if isinstance(problem, ConvProblem) and problem.g * problem.c == 3:
        return "the stem"
    if problem.op == GemmProblem.op and problem.dtype.bits == 8:
        return str(problem.dtype)
    # The vendor's library is far from its best there, so the floor is the better yardstick.
    return "the odd size" if isinstance(problem, GemmProblem) and problem.n % 2 else None
