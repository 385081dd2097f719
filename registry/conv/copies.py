"""Weight gradients in two stages: blocks write fp32 copies of dw, and one launch adds them."""

from collections.abc import Iterable

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.problem import ConvProblem
from ckprof.registry.dtypes import FP32
from ckprof.registry.launch import WORKSPACE, Buffer, Deferred, Launch, Program, Runtime, Work
from ckprof.registry.model import remembered
from ckprof.registry.pipelined import widest_vector

_THREADS = 256
# Eight neighbouring lanes read one 128-byte line of a copy.
_MOST_TEAMS = _THREADS // 8
_LOADS_IN_FLIGHT = 8
_BUSY_THREADS = 2**17


def copies_of_dw(problem: ConvProblem, count: int, first: int = 0) -> Buffer:
    """`count` copies in the workspace, one after the other and each in dw's own order."""
    return Buffer(WORKSPACE, FP32, count * problem.w.size, first * problem.w.size)


def sum_copies(launches: Iterable[Launch], problem: ConvProblem, copies: int) -> Program:
    """`launches`, which write every element of `copies` copies, and then their sum into dw.

    The order of the additions is fixed, and the sum is rounded once.
    """
    return Program((*launches, _summing(problem, copies)), copies * problem.w.size * FP32.bytes)


@remembered
def _summing(problem: ConvProblem, copies: int) -> Launch:
    dw, partials = problem.w, copies_of_dw(problem, copies)
    vector = widest_vector(FP32, dw.size)
    vectors = dw.size // vector
    # Teams share the copies of a vector, where dw alone is too small to keep a device busy.
    wanted = min(ceil_div(copies, _LOADS_IN_FLIGHT // 2), _BUSY_THREADS // vectors, _MOST_TEAMS)
    teams = 1 << max(wanted - 1, 0).bit_length()
    config = Deferred(
        lambda: {
            "Element": dw.element,
            "vector": vector,
            "loads_in_flight": _LOADS_IN_FLIGHT,
            "partials": partials if copies else Buffer("dw", FP32, 0),
            "output": Buffer("dw", dw.element, dw.size),
            "copies": Runtime(copies),
            "teams": Runtime(teams),
        }
    )
    work = Work(
        memory_bytes=partials.size * FP32.bytes + dw.span_bytes,
        round_trips=1 + ceil_div(copies, teams * _LOADS_IN_FLIGHT),
    )
    blocks = ceil_div(vectors, _THREADS // teams)
    shared_bytes = _THREADS * vector * FP32.bytes
    return Launch(
        "conv/copies.hpp", "sum_copies", config, blocks, _THREADS, shared_bytes, work=work
    )
