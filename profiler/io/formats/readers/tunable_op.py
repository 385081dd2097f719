"""The files of PyTorch's TunableOp: its results, and its lists of untuned GEMMs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ckprof.profiler.io.formats.base import NotBuiltError, Request, Timed
from ckprof.profiler.io.formats.blas import BlasGemm, Matrix, Scale
from ckprof.profiler.io.formats.cells import time_of
from ckprof.profiler.io.formats.lines import without_colours
from ckprof.profiler.io.formats.listing import OTHER_LOG_LINE, Entry, Listing
from ckprof.profiler.io.formats.registration import Evidence, Format, Head
from ckprof.profiler.io.formats.usual_forms import type_name
from ckprof.registry.errors import InputError
from ckprof.registry.ops.gemm.problem import PACKED
from ckprof.registry.reading import quoted

_ROW = re.compile(r"""(?i)[\s"']*(?:[a-z]+TunableOp_|Validator["' ]*[,;\t])""")
_OPERATOR = re.compile(r"(?i)([a-z]+)TunableOp_(.+)_[NT]{2}")
_TYPE = re.compile(r"(?i)Float8_e\dm\d[a-z]*|Float4_e2m1fn_x2|[^_]+")
_SIZE = "[0-9]{1,15}"
# Older versions of PyTorch write no leading dimensions, and nothing about scales and biases.
_PARAMETERS = re.compile(
    rf"(?i)(?P<a>[nt])(?P<b>[nt])_(?P<m>{_SIZE})_(?P<n>{_SIZE})_(?P<k>{_SIZE})"
    rf"(?:_B_(?P<batch>{_SIZE}))?(?:_ld_(?P<lda>{_SIZE})_(?P<ldb>{_SIZE})_(?P<ldc>{_SIZE}))?"
    r"(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?P<bias>\w+))?"
)
_TYPE_COUNTS = {"gemm": 1, "gemmandbias": 1, "gemmstridedbatched": 1, "scaledgemm": 3}


def _evidence(head: Head) -> Evidence:
    return Evidence.SIGNATURE if any(map(_ROW.match, head.lines)) else Evidence.NONE


def _entries(lines: Iterable[str], op: str | None, listing: Listing) -> Iterator[Entry]:
    arch = ""
    for number, line in enumerate(map(without_colours, lines), start=1):
        if not _ROW.match(line):
            if line.strip(",;\t \n") and not line.lstrip().startswith("#"):
                listing.ignored[OTHER_LOG_LINE.kind] += 1
            continue
        delimiter = next((mark for mark in line if mark in ",;\t"), ",")
        cells = [cell.strip("\"' \n\N{NO-BREAK SPACE}") for cell in line.split(delimiter, 4)[:4]]
        cells += [""] * (4 - len(cells))
        if cells[0].lower() != "validator":
            yield Entry(
                number, partial(_read, cells, arch), (*cells, arch), is_machine_written=True
            )
        elif cells[1].upper() == "GCN_ARCH_NAME":
            arch = cells[2].partition(":")[0].lower()


def _read(cells: Sequence[str], arch: str) -> list[Request]:
    operator, parameters, kernel, time_ms = cells
    named, found = _OPERATOR.fullmatch(operator), _PARAMETERS.fullmatch(parameters)
    if named and named[1].lower() not in _TYPE_COUNTS:
        raise NotBuiltError(f"TunableOp's {quoted(named[1])}")
    types = [type_name(word) for word in _TYPE.findall(named[2])] if named else []
    if not named or len(types) != _TYPE_COUNTS[kind := named[1].lower()]:
        raise InputError(f"{quoted(operator)} is not the name of an operator with its types")
    if not found or bool(found["batch"]) != (kind == "gemmstridedbatched"):
        raise InputError(f"{quoted(parameters)} does not give the sizes of a {named[1]}")
    # The types are those of the call in PyTorch, whose left operand is BLAS's B.
    b_type, a_type, d_type = (types * 3)[:3]
    scale: Scale = "vector" if found["rowwise"] == "1" else "tensor" if types[1:] else "none"
    lda, ldb, ldc = (int(found[name] or PACKED) for name in ("lda", "ldb", "ldc"))
    bias = type_name(found["bias"] or (d_type if kind == "gemmandbias" else "none"))
    call = BlasGemm(
        m=int(found["m"]),
        n=int(found["n"]),
        k=int(found["k"]),
        a=Matrix(a_type, lda, is_transposed=found["a"] in "tT", scale=scale),
        b=Matrix(b_type, ldb, is_transposed=found["b"] in "tT", scale=scale),
        c=Matrix(d_type, ldc),
        d=Matrix(d_type, ldc),
        batch_count=int(found["batch"] or 1),
        has_bias=bias != "none",
    )
    problem, time = call.problem(), time_of(time_ms)
    timed = Timed("TunableOp", 1e3 * time, kernel, arch=arch) if time else None
    notes = call.bias_notes(bias.replace("tf32", "fp32"))
    return [Request(problem, problem.op, notes=notes, timed=timed)]


FORMATS = [Format(_evidence, _entries)]
