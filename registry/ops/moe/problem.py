"""A GEMM whose rows are tokens, each multiplied by the matrices of the experts that it chose."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ckprof.registry.arithmetic import halved, round_up
from ckprof.registry.core.launch import Buffer, Program
from ckprof.registry.core.problem import Array, Changes, CoarseSums, Problem, Tensor
from ckprof.registry.hardware.dtypes import BF16, FP8, FP8_FNUZ, FP16, FP32, INT32, DType
from ckprof.registry.model import ByName
from ckprof.registry.ops.gemm.problem import LAYOUT_LETTERS, MAX_EXTENT, MAX_SPAN, Extent

if TYPE_CHECKING:
    import numpy as np

MAX_EXPERTS = 1024
MOE_TYPES = {dtype.name: dtype for dtype in (FP16, BF16, FP8, FP8_FNUZ)}
LayoutField = Annotated[
    Literal["mk_nk", "mk_kn"],
    BeforeValidator(lambda word: LAYOUT_LETTERS.get(str(word), word)),
    Field(description="Axes of A, and of each expert's B, in memory order. C is row-major."),
]
# Every vector width divides this, and shrunk sizes keep their remainder.
_PERIOD = 64
_FEWEST_EXPERTS = 4


class MoeProblem(Problem):
    """Tokens times the matrices of their top-k experts, with the sorting that this needs.

    A route is one choice of one token. One whose expert id is out of range gives zeros.
    """

    op = "moe_gemm"
    size_fields = ("top_k", "experts", "tokens", "n", "k")

    dtype: Annotated[DType, ByName(MOE_TYPES, "data type")] = Field(
        description="Element type of A, B and C, except that C is bf16 for fp8."
    )
    layout: LayoutField = "mk_nk"
    tokens: Extent = Field(description="Rows of expert_ids.")
    experts: int = Field(ge=1, le=MAX_EXPERTS, description="Matrices in B.")
    top_k: int = Field(ge=1, description="Experts that each token chooses.")
    n: Extent = Field(description="Columns of B and C.")
    k: Extent = Field(description="Length of the reduction.")
    routing_weights: bool = Field(
        default=False, description="Multiply each route's result by its fp32 weight."
    )
    combine: bool = Field(
        default=False,
        description="A layer's second GEMM: A has a row for each route, and C adds a token's.",
    )
    coarse_sums: CoarseSums = False

    @model_validator(mode="after")
    def _sizes_are_possible(self) -> Self:
        if self.top_k > self.experts:
            raise ValueError(f"top_k is {self.top_k}, but there are only {self.experts} experts")
        if self.routes > MAX_EXTENT:
            raise ValueError(f"tokens times top_k may be at most {MAX_EXTENT}")
        if max(tensor.size for tensor in (*self.inputs.values(), self.c)) > MAX_SPAN:
            raise ValueError(f"a tensor may hold at most 2^{MAX_SPAN.bit_length() - 1} elements")
        return self

    @property
    def routes(self) -> int:
        return self.tokens * self.top_k

    @property
    def busy_experts(self) -> int:
        """The most experts that can have tokens. The routing used for timing has that many."""
        return min(self.experts, self.routes)

    @property
    def a(self) -> Tensor:
        return Tensor.packed((self.tokens, *[self.top_k] * self.combine, self.k), self.dtype)

    @property
    def b(self) -> Tensor:
        strides = (1, self.k) if self.layout == "mk_nk" else (self.n, 1)
        return Tensor((self.experts, self.k, self.n), (self.k * self.n, *strides), self.dtype)

    @property
    def c(self) -> Tensor:
        element = BF16 if self.dtype.bits == 8 else self.dtype
        return Tensor.packed((self.tokens, *[self.top_k] * (not self.combine), self.n), element)

    @property
    def inputs(self) -> dict[str, Tensor]:
        tensors = {
            "a": self.a,
            "b": self.b,
            "expert_ids": Tensor.packed((self.tokens, self.top_k), INT32),
        }
        if self.routing_weights:
            tensors["routing_weights"] = Tensor.packed((self.tokens, self.top_k), FP32)
        return tensors

    @property
    def outputs(self) -> dict[str, Tensor]:
        return {"c": self.c}

    @property
    def buffers(self) -> dict[str, Buffer]:
        return {name: it.buffer(name) for name, it in self.tensors.items()}

    @property
    def flop(self) -> int:
        return 2 * self.routes * self.n * self.k

    @property
    def needed_bytes(self) -> int:
        idle = (self.experts - self.busy_experts) * self.k * self.n * self.dtype.bytes
        return self.bytes - idle if self.c.size else 0

    @property
    def reduction_length(self) -> int:
        return self.k * (self.top_k if self.combine else 1)

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        from ckprof.registry.ops.moe.routing import awkward_routing, usual_routing

        return {"expert_ids": (awkward_routing if exact else usual_routing)(self, random)}

    def describe(self) -> str:
        words = (
            f"{self.dtype} {self.layout}",
            f"{self.tokens} tokens to {self.top_k} of {self.experts} experts",
            f"N={self.n} K={self.k}",
            "weighted" * self.routing_weights,
            "combined" * self.combine,
            "coarse sums" * self.coarse_sums,
        )
        return ", ".join(filter(None, words))

    def with_batch(self, batch: int) -> Self:
        """Change the number of tokens."""
        return self.changed(tokens=batch)

    def cuts(self, flop: int) -> Iterator[Changes]:
        """Cut the experts, and then the longest size. Partial tiles and alignment remain."""
        rows = self.routes + self.experts * _PERIOD
        if 2 * rows * round_up(self.n, _PERIOD) * round_up(max(self.k, 1), _PERIOD) <= flop:
            return
        experts = min(self.experts, _FEWEST_EXPERTS)
        yield {"experts": experts, "top_k": min(self.top_k, _FEWEST_EXPERTS - 1)}
        yield {"experts": min(self.experts, max(experts, self.top_k + 1))}
        for name in sorted(("tokens", "n", "k"), key=lambda name: -getattr(self, name)):
            yield {name: halved(getattr(self, name), _PERIOD, _PERIOD)}

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.moe.reference import reference

        return {"c": reference(self, inputs)}

    def reference_program(self) -> Program:
        from ckprof.registry.ops.moe.reference import reference_program

        return reference_program(self)
