"""The layouts of a contraction's operands, which follow from its strides."""

from typing import Annotated, Literal

from pydantic import Field

from ckprof.registry.ops.contraction.problem import ContractionProblem

Layout = Literal["kk", "kn", "mk", "mn"]
LayoutField = Annotated[
    Layout,
    Field(
        description="Whether A runs along a K or an M mode, and B along a K or an N mode. "
        "Where E runs along a mode of A, the two operands trade places first."
    ),
]
GEMM_LAYOUTS: dict[Layout, str] = {"kn": "mk_kn", "kk": "mk_nk", "mn": "km_kn", "mk": "km_nk"}
"""GEMM's name for each layout, in the order in which ckProfiler numbers them."""


def k_contiguous(layout: Layout) -> tuple[bool, bool]:
    return layout[0] == "k", layout[1] == "k"


def lines_of(problem: ContractionProblem, layout: Layout) -> dict[str, str]:
    """The group of modes that each matrix is read or written along."""
    return {"left": layout[0], "right": layout[1], **dict.fromkeys(problem.names[2:], "n")}
