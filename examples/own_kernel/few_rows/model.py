"""A GEMM for a few rows, as in decoding: one wave takes one column of C."""

from typing import Literal

from pydantic import Field

from ckprof.extend import (
    Buffer,
    Config,
    GemmProblem,
    Kernel,
    Launch,
    Program,
    Runtime,
    Target,
    refuse_unless,
)

_MOST_ROWS = 8


class FewRows(Kernel[GemmProblem]):
    """Each wave streams one column of B, and multiplies it with every row of A."""

    op = "gemm"
    kernel = "few_rows"

    rows: int = Field(ge=1, le=_MOST_ROWS, description="The most rows of A and C.")
    waves: Literal[2, 4, 8] = Field(description="Columns that one block takes.")
    vector: Literal[1, 8] = Field(description="Elements in one load.")

    def launches(self, problem: GemmProblem, target: Target, split_k: int) -> Program:
        m, n, k, tensors = problem.m, problem.n, problem.k, problem.tensors
        refuse_unless(problem.fusion.name == "none" and not problem.batch_count, "is a plain GEMM")
        refuse_unless(m <= self.rows, f"takes up to {self.rows} rows")
        refuse_unless(
            [tensors[name].strides for name in "abc"] == [(k, 1), (1, k), (n, 1)],
            "needs packed A and B that run along K",
        )
        refuse_unless(k % self.vector == 0, f"needs K to be a multiple of {self.vector}")
        config: Config = {
            "rows": self.rows,
            "vector": self.vector,
            "m": Runtime(m),
            "n": Runtime(n),
            "k": Runtime(k),
            **{name: Buffer(name, it.element, it.span) for name, it in tensors.items()},
        }
        blocks, threads = -(-n // self.waves), self.waves * target.wave_size
        return Program((Launch("few_rows.hpp", "few_rows", config, blocks, threads),))
