"""Scaled GEMM that loads preshuffled weights straight into a lane's fragments."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import require_multiple
from ckprof.registry.dtypes import INT4
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm_block import Operand
from ckprof.registry.launch import Program, Work
from ckprof.registry.model import derived
from ckprof.registry.scaled_gemm.portable import ScaledPortable
from ckprof.registry.scaled_gemm.problem import CHUNK_BYTES, PANEL_CHUNKS, STRIP, ScaledGemmProblem
from ckprof.registry.scaled_gemm.scales import MX_DEPTH
from ckprof.registry.targets import Target


class Preshuffled(ScaledPortable):
    """Only A passes through shared memory. Each wave loads and unpacks its own columns of B.

    That suits few rows, where B is nearly all of the traffic.
    """

    kernel = "preshuffled"
    word = "shuffled"

    b_vector: Literal[1] = Field(
        default=1, description="Unused: B is loaded in chunks of 16 bytes."
    )
    b_pack: Literal[1] = Field(default=1, description="Unused.")
    b_pad: Literal[0] = Field(default=0, description="Unused.")
    scheduler: Literal["intrawave"] = Field(default="intrawave", description="There is no other.")

    @model_validator(mode="after")
    def _steps_are_whole_panels(self) -> Self:
        if self.b_dtype.bits == 6 or self.layout != "mk_nk":
            raise ValueError(
                "preshuffled needs the layout mk_nk, and a b_dtype that fills 16 bytes"
            )
        require_multiple("block K", self.block.k, of=self._panel_depth, because="panels of B")
        require_multiple("block N", self.block.n, of=STRIP, because="strips of B")
        if self.a_pack * self._element.bytes != CHUNK_BYTES:
            raise ValueError(f"a_pack must make {CHUNK_BYTES} bytes")
        return self

    @property
    def _panel_depth(self) -> int:
        return PANEL_CHUNKS * CHUNK_BYTES * 8 // self.b_dtype.bits

    @derived
    def _operands(self) -> tuple[Operand, Operand]:
        """B has no bits in shared memory."""
        a, b = super()._operands
        return a, b._replace(bits=0)

    @property
    def _scale_grain(self) -> int:
        return MX_DEPTH if self.b_dtype == INT4 else self._panel_depth

    def _require_shuffled_loads(self) -> None:
        """It reads whole chunks."""

    def _program(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> Program:
        refuse_unless(problem.preshuffle, "needs preshuffled weights")
        return super()._program(problem, target, split_k)

    def _scaled_work(self, work: Work, steps: float, scale_group: int) -> Work:
        """Every row of waves loads B for itself, and none stores or reads it in shared memory."""
        work = super()._scaled_work(work, steps, scale_group)
        numbers, rows = self.block.n * self.block.k * steps, self.waves.m
        loads = numbers * rows * self.b_dtype.bits / (8 * CHUNK_BYTES)
        again = 2 * numbers * (rows - 1) if self.b_dtype != self._element else 0
        return work._replace(
            instructions=work.instructions + 10 * (loads - numbers / self.b_vector) + again,
            shared_bytes=work.shared_bytes - numbers * (rows + 1) * self._element.bytes,
        )
