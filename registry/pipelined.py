"""The fields of every kernel that streams tiles through shared memory."""

from functools import lru_cache
from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.atoms import Atom
from ckprof.registry.dtypes import DType
from ckprof.registry.errors import refuse_unless
from ckprof.registry.launch import Config, Symbol
from ckprof.registry.model import Model
from ckprof.registry.targets import Target

WIDEST_ACCESS_BYTES = 16
_PIPELINE_WORDS = {"prefetch": "pf", "double_buffer": "db"}
# mma.sync reaches about this share of the rate of Hopper's wgmma.
_WAVE_INSTRUCTION_EFFICIENCY = 0.62


class Pipelined(Model):
    """Parameters of `kernels/tile/pipeline.hpp` and of the way out."""

    pipeline: Literal["prefetch", "double_buffer", "async"] = Field(
        description="prefetch: one shared buffer, with the next tile waiting in registers. "
        "double_buffer: the same with two buffers and one barrier fewer. "
        "async: copies go straight to shared memory (cp.async, or direct-to-LDS)."
    )
    stages: int = Field(
        ge=1, le=8, description="Shared buffers: 1 for prefetch, 2 for double_buffer, else any."
    )
    epilogue: Literal["direct", "shuffle"] = Field(
        default="shuffle",
        description="direct: lanes store the results that they hold. "
        "shuffle: results pass through shared memory and leave as wide, contiguous stores.",
    )
    blocks_per_unit: int = Field(
        default=1,
        ge=1,
        le=16,
        description="Blocks that must fit on a compute unit, which caps registers. On AMD targets "
        "it sets waves per EU, to this times the block's waves over four.",
    )

    @model_validator(mode="after")
    def _stages_suit_pipeline(self) -> Self:
        needed = {"prefetch": 1, "double_buffer": 2}.get(self.pipeline, max(self.stages, 2))
        if self.stages != needed:
            raise ValueError(f"the {self.pipeline} pipeline needs stages={needed}")
        return self

    def _pipeline_word(self) -> str:
        word = _PIPELINE_WORDS.get(self.pipeline, f"s{self.stages}")
        return word if self.epilogue == "shuffle" else f"{word}d"

    def _pipeline_config(self) -> Config:
        return {
            "Pipeline": Symbol(f"pipeline::{self.pipeline}"),
            "stages": self.stages,
            "Epilogue": Symbol(f"epilogue::{self.epilogue}"),
        }

    def _require_copy_width(self, target: Target, width_bytes: int) -> None:
        refuse_unless(
            self.pipeline != "async" or width_bytes in target.async_copy_bytes,
            f"{target} cannot copy {width_bytes} bytes straight to shared memory",
        )


def require_atom_type(atom: Atom, dtype: DType, *, scaled: bool = False) -> None:
    """A rule of a model validator."""
    if atom.is_scaled != scaled:
        raise ValueError(f"the kernel microscaled, and no other, has a scaled instruction ({atom})")
    if dtype.real not in atom.dtypes:
        raise ValueError(f"{atom} multiplies {' or '.join(map(str, atom.dtypes))}, not {dtype}")


def require_atom(atom: Atom, target: Target) -> None:
    refuse_unless(atom.name in target.atoms, f"{target} has no {atom}")


def matrix_efficiency(atom: Atom, target: Target) -> float:
    """The share of the target's best matrix rate that `atom` can reach."""
    outclassed = atom.lanes == "quads" and atom.group_waves == 1 and target.name == "sm_90a"
    return _WAVE_INSTRUCTION_EFFICIENCY if outclassed and atom.dtypes[0].bits < 64 else 1


@lru_cache(maxsize=1024)
def widest_vector(dtype: DType, *sizes: int) -> int:
    """The most elements that one access can take from runs of these sizes."""
    return min(WIDEST_ACCESS_BYTES // dtype.bytes, *(size & -size for size in sizes))
