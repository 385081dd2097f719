"""Set our best-estimated gfx942 kernels beside CK Tile's, and write the page. It needs no GPU.

CK's kernels are measured again only if CKPROF_CK names its headers.
"""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import ckprof
from benchmarks.layers import run
from benchmarks.loop_figures import Figures, figures_of, waste_of
from benchmarks.report import DOCS
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.interpreter.encoding import INTERPRETED
from ckprof.profiler.select.candidates import shortlist
from ckprof.registry.catalog import catalog
from ckprof.registry.ck_tile.headers import is_asked_for
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError

PAGE = DOCS / "amd_loops.md"
RECORDS = Path(__file__).parent / "results" / "gfx942_loops.json"


class Comparison(NamedTuple):
    name: str
    command: str
    shallow: Mapping[str, int]
    """Fields that shorten the sum and leave the blocks as they are; see `figures_of`."""
    ck_fields: Callable[[Instance[Any]], Iterable[str]]
    """The fields of each of CK's instances with our tile. The one with the leanest loop counts."""
    least_occupancy: int = 1

    @property
    def problem(self) -> Problem:
        return ckprof.parse(self.command)[0]

    def ours(self) -> Instance[Any]:
        offered = catalog().instances(self.problem.op, INTERPRETED, self.problem.dtype.name)
        [best], _ = shortlist(self.problem, offered, INTERPRETED, Options(split_k=1, top=1))
        return best.instance

    def rivals(self) -> list[Instance[Any]]:
        ours = self.ours()
        start = f"{ours.op}.ck_tile<dtype={ours.dtype}"
        return [ckprof.lookup(f"{start},{fields}>") for fields in self.ck_fields(ours)]

    def measure(self, instance: Instance[Any]) -> Figures:
        return figures_of(instance, self.problem, self.problem.changed(**self.shallow))


class Pair(NamedTuple):
    ours: Figures
    ck: Figures


def _same_product(ours: Instance[Any], more: str) -> Iterator[str]:
    """CK spills with some waves and instructions, so it gets ours and those of its own examples."""
    for warps in dict.fromkeys((ours.fields["waves"], "2x2")):
        for warp_tile in ("32x32x16", "16x16x32"):
            yield f"block={ours.fields['block']},warps={warps},warp_tile={warp_tile},{more}"


def _same_attention(ours: Instance[Any]) -> Iterator[str]:
    """CK's pipeline for this head size, without the padding that the problem does not need."""
    (rows, keys), (warps, _) = (str(ours.fields[name]).split("x") for name in ("block", "waves"))
    blocks = f"qk_block={rows}x{keys}x32,pv_block={rows}x128x32"
    warp_tiles = "qk_warp_tile=32x32x16,pv_warp_tile=32x32x16"
    yield f"head_size=128,{blocks},warps={warps},{warp_tiles},pipeline=qr_async,pad_s_k=false"


COMPARISONS = (
    Comparison(
        "GEMM",
        "gemm --layout mk_nk --m 4096 --n 4096 --k 4096",
        {"k": 64},
        lambda ours: _same_product(ours, "layout=mk_nk"),
    ),
    Comparison(
        "Dense backward data",
        "grouped_conv_bwd_data --n 128 --k 256 --c 256 --filter 3 --input 14x14 --left-pads 1",
        {"k": 64},
        lambda ours: _same_product(ours, "vector_a=8,vector_b=8,vector_c=8"),
    ),
    Comparison(
        "Attention",
        "fmha_fwd --dtype fp16 --b 2 --h 16 --s 4096 --d 128",
        {"s_k": 64},
        _same_attention,
        least_occupancy=2,
    ),
)


def missed(comparison: Comparison, pair: Pair) -> list[str]:
    """The headings of the criteria that our kernel does not meet."""
    ours, ck = pair
    met = {
        "Spills": ours.spills == ours.scratch_bytes == 0,
        "vmcnt(0)": ours.full_memory_waits <= ck.full_memory_waits,
        "Among MFMAs": ours.interleaved_share >= 0.8,
        "Other per MFMA": ours.others_per_matrix <= 1.2 * ck.others_per_matrix,
        "LDS over ideal": ours.lds_over_ideal <= 1.1,
        "L2 MiB per XCD": ours.l2_mib <= ck.l2_mib,
        "Waves per SIMD": ours.occupancy >= comparison.least_occupancy,
    }
    return [heading for heading, is_met in met.items() if not is_met]


def committed() -> dict[str, Pair]:
    records = json.loads(RECORDS.read_text())
    return {name: Pair(*(Figures(**it) for it in pair)) for name, pair in records.items()}


def page(pairs: Mapping[str, Pair]) -> str:
    compilers = " and ".join(sorted({it.compiler for pair in pairs.values() for it in pair}))
    lines = [
        "# Our gfx942 loops beside CK Tile's",
        "",
        "`python -m benchmarks.amd_loops` writes this page. For each problem it takes our instance "
        "with the\nbest estimate, and the leanest of CK Tile's kernels with the same tile. "
        f"Both were compiled by\n{compilers}.",
        "",
        "**These figures show the structure of the machine code. They say nothing certain about "
        "speed,** and\nnone of them comes from an AMD card. "
        "[Benchmarks](../developer/benchmarks.md#amds-loops) explains the columns.",
        "",
        *_table(pairs),
        "",
        "| Kernel | Problem, in fp16 | Ours | CK Tile's |",
        "|---|---|---|---|",
    ]
    for each in COMPARISONS:
        quoted = (each.command, *(it.type_string for it in pairs[each.name]))
        lines.append(_row(each.name, *(f"`{text}`" for text in quoted)))
    return "\n".join(lines) + "\n"


def _table(pairs: Mapping[str, Pair]) -> Iterator[str]:
    two_waves = " and ".join(it.name.lower() for it in COMPARISONS if it.least_occupancy == 2)
    # Each column has its heading, its bound for our kernels, and its cell.
    columns: list[tuple[str, str, Callable[[Figures], object]]] = [
        ("VGPRs and AGPRs", "", lambda it: it.registers),
        ("Waves per SIMD", two_waves and f"≥ 2 for {two_waves}", lambda it: f"{it.occupancy:g}"),
        ("Spills", "0", lambda it: it.spills),
        ("MFMAs", "", lambda it: f"{it.matrix_instructions} of {it.matrix_shape}"),
        ("Other", "", lambda it: it.other_instructions),
        ("Other per MFMA", "≤ 1.2 of CK's", lambda it: f"{it.others_per_matrix:.2f}"),
        ("vmcnt(0)", "≤ CK's", lambda it: it.full_memory_waits),
        ("lgkmcnt(0)", "", lambda it: it.full_lds_waits),
        ("Barriers", "", lambda it: it.barriers),
        ("Among MFMAs", "≥ 80%", lambda it: f"{it.interleaved_share:.0%}"),
        ("LDS over ideal", "≤ 1.1", lambda it: f"{it.lds_over_ideal:.2f}"),
        ("L2 MiB per XCD", "≤ CK's", lambda it: f"{it.l2_mib:.2f}"),
    ]
    headings, bounds, cells = zip(*columns, strict=True)
    yield _row("Kernel", *headings, "Bounds missed")
    yield "|---|" + "--:|" * len(columns) + "---|"
    yield _row("Bound for ours", *bounds, "")
    for each in COMPARISONS:
        ours, ck = pair = pairs[each.name]
        verdict = ", ".join(missed(each, pair)) or "None"
        yield _row(f"**{each.name}, ours**", *(cell(ours) for cell in cells), verdict)
        yield _row(f"{each.name}, CK", *(cell(ck) for cell in cells), "")


def _row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def _ck_figures(comparison: Comparison) -> Figures:
    rivals = comparison.rivals()
    if is_asked_for():
        return comparison.measure(min(rivals, key=lambda it: waste_of(it, comparison.problem)))
    known = committed().get(comparison.name)
    if not known or known.ck.type_string not in (it.type_string for it in rivals):
        raise InputError(f"CK's side of {comparison.name} has not been measured; set CKPROF_CK")
    return known.ck


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    pairs = {it.name: Pair(it.measure(it.ours()), _ck_figures(it)) for it in COMPARISONS}
    records = {name: list(map(asdict, pair)) for name, pair in pairs.items()}
    RECORDS.write_text(json.dumps(records, indent=2) + "\n")
    PAGE.write_text(page(pairs))
    print(*_table(pairs), sep="\n")
    return int(any(missed(it, pairs[it.name]) for it in COMPARISONS))


if __name__ == "__main__":
    run(main)
