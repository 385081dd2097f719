"""Reads the lines of `ckprof run --json`. Only the first release's keys are required."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError

from ckprof.profiler.io.review.outcomes import Outcome, Row
from ckprof.profiler.measure.results import USABLE, Status
from ckprof.profiler.select.store.records import problem_from
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.model import Model

_LEAST_US = 1e-6
_Figure = Annotated[float, Field(ge=0, le=1e15)]
_Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Open(Model):
    model_config = ConfigDict(extra="ignore")


class _Device(_Open):
    name: str
    arch: str
    emulated: bool
    compute_units: _Count | None = None


class _Timed(_Open):
    reason: str | None = None
    time_us: Annotated[float, Field(ge=_LEAST_US, le=1e15)] | None
    spread: _Figure | None = None
    cold: bool | None = None


class _Peer(_Timed):
    name: str


class _Result(_Timed):
    uid: str
    type_string: str = ""
    split_k: _Count
    status: Status
    estimate_us: _Figure | None = None
    registers: _Count | None = None
    spills: _Count | None = None
    shared_bytes: _Count | None = None


class _Run(_Open):
    op: str
    problem: dict[str, Any]
    device: _Device
    results: list[_Result]
    label: str | None = None
    line: _Count | None = None
    count: Annotated[int, Field(ge=1, lt=2**63)] = 1
    peak_tflops: _Figure | None = None
    peak_gbps: _Figure | None = None
    peer: _Peer | None = None
    second_peer: _Peer | None = None


def run_outcome(record: dict[str, Any]) -> Outcome:
    if "results" not in record and "finished" in record:
        raise InputError("`tune --json` lists no candidates; use `ckprof store export` after it")
    try:
        run = _Run.model_validate(record)
    except ValidationError as error:
        [fault, *_] = error.errors()
        cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].lower()}"
        raise InputError(f"not a result of `ckprof run --json`: {cause}") from None
    problem, device = problem_from(run.op, run.problem), run.device
    peaks = None
    if run.peak_tflops and run.peak_gbps:
        peaks = run.peak_tflops, run.peak_gbps
    elif device.arch in TARGETS:
        card = TARGETS[device.arch].card
        peaks = card.tflops(problem.operand_type), card.bandwidth_gbps
    peers = [peer for peer in (run.peer, run.second_peer) if peer and peer.time_us]
    return Outcome(
        problem,
        problem.describe(),
        [_row(result, device.emulated) for result in run.results],
        estimated=device.emulated,
        device=device_name(device.name, device.arch, device.emulated),
        label=run.label or "",
        count=run.count,
        line=run.line,
        flop=problem.flop,
        peers=[
            Row(peer.name, "ok", time_us=peer.time_us, spread=peer.spread or 0, cold=peer.cold)
            for peer in peers
        ],
        peaks=peaks,
        arch=device.arch,
        compute_units=device.compute_units,
    )


def device_name(card: str, arch: str, emulated: bool) -> str:
    """Name a device, in the same way for a run and for the store."""
    return f"emulated {arch}" if emulated else card


def _row(result: _Result, emulated: bool) -> Row:
    time_us = (result.estimate_us if emulated else result.time_us) or 0
    return Row(
        result.type_string or result.uid,
        time_us=time_us if result.status in USABLE and time_us >= _LEAST_US else None,
        spread=result.spread or 0,
        **result.model_dump(exclude={"type_string", "time_us", "spread", "estimate_us"}),
    )
