"""A GEMM whose rows are tokens, each multiplied by the matrices of the experts that it chose."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ckprof.registry.arithmetic import halved, require_multiple, round_up
from ckprof.registry.core.fusion import FUSIONS, Fused, Fusion
from ckprof.registry.core.launch import Buffer, Program
from ckprof.registry.core.problem import Array, Changes, CoarseSums, Problem, Sites, Tensor
from ckprof.registry.hardware.dtypes import BF16, FP8, FP8_FNUZ, FP16, FP32, INT8, INT32, DType
from ckprof.registry.model import AddedLater, ByName, derived
from ckprof.registry.ops.gemm.problem import LAYOUT_LETTERS, MAX_EXTENT, MAX_SPAN, Extent
from ckprof.registry.ops.scaled_gemm.scales import (
    AScaleField,
    BScaleField,
    OperandScales,
    Scales,
    block_of,
    require_one_depth,
)

if TYPE_CHECKING:
    import numpy as np

MAX_EXPERTS = 1024
MOE_TYPES = {dtype.name: dtype for dtype in (FP16, BF16, FP8, FP8_FNUZ, INT8)}
LayoutField = Annotated[
    Literal["mk_nk", "mk_kn"],
    BeforeValidator(lambda word: LAYOUT_LETTERS.get(str(word), word)),
    Field(description="Axes of A, and of each expert's B, in memory order. C is row-major."),
]
# Every vector width divides this, and shrunk sizes keep their remainder.
_PERIOD = 64
_FEWEST_EXPERTS = 4
_LONGEST_KEPT_BLOCK = 256
_HalfType = Annotated[DType, ByName({dtype.name: dtype for dtype in (FP16, BF16)}, "data type")]
_ACTIVATIONS = {
    "none": FUSIONS["none"],
    "silu": FUSIONS["silu"],
    "gelu": Fusion(name="gelu", expression="gelu(sum)"),
}


class MoeProblem(Problem):
    """Tokens times the matrices of their top-k experts, with the sorting that this needs.

    A route is one choice of one token. One whose expert id is out of range gives zeros. Scales
    and routing weights multiply a route's sums before the activation, as in AITER.
    """

    op = "moe_gemm"
    size_fields = ("top_k", "experts", "tokens", "n", "k")
    load_spread: ClassVar[float] = 0.25
    """The relative standard deviation of the experts' popularity, in the routing that is timed."""

    dtype: Annotated[DType, ByName(MOE_TYPES, "data type")] = Field(
        description="Element type of A and B, and of C unless it has 8 bits."
    )
    layout: LayoutField = "mk_nk"
    tokens: Extent = Field(description="Rows of expert_ids.")
    experts: int = Field(ge=1, le=MAX_EXPERTS, description="Matrices in B.")
    top_k: int = Field(ge=1, description="Experts that each token chooses.")
    n: Extent = Field(description="Columns of B, and of C unless it is gated.")
    k: Extent = Field(description="Length of the reduction.")
    routing_weights: bool = Field(
        default=False, description="Multiply each route's result by its fp32 weight."
    )
    combine: bool = Field(
        default=False,
        description="A layer's second GEMM: A has a row for each route, and C adds a token's.",
    )
    coarse_sums: CoarseSums = False
    activation: Annotated[Literal["none", "silu", "gelu"], AddedLater] = Field(
        default="none", description="Applied to each route's sums. GELU is the exact one, by erf."
    )
    gated: Annotated[bool, AddedLater] = Field(
        default=False,
        description="B's first N/2 columns are the gate, and C is activation(gate) times the rest.",
    )
    a_scale: Annotated[AScaleField, AddedLater] = Field(
        default="none", description="One scale of A for: none, tensor, row, or a block like 1x128."
    )
    b_scale: Annotated[BScaleField, AddedLater] = Field(
        default="none",
        description="One scale of each expert's B for: none, tensor, column, or a block KxN.",
    )
    c_dtype: Annotated[_HalfType | None, AddedLater] = Field(
        default=None, description="Of C, where A and B have 8 bits; if left out, a_dtype or bf16."
    )
    a_dtype: Annotated[_HalfType | None, AddedLater] = Field(
        default=None,
        description="A is given in this type, and is quantised to fp8 on the device, by a_scale.",
    )

    @model_validator(mode="after")
    def _sizes_are_possible(self) -> Self:
        if self.top_k > self.experts:
            raise ValueError(f"top_k is {self.top_k}, but there are only {self.experts} experts")
        if self.routes > MAX_EXTENT:
            raise ValueError(f"tokens times top_k may be at most {MAX_EXTENT}")
        if max(tensor.size for tensor in (*self.inputs.values(), self.c)) > MAX_SPAN:
            raise ValueError(f"a tensor may hold at most 2^{MAX_SPAN.bit_length() - 1} elements")
        return self

    @model_validator(mode="after")
    def _options_are_possible(self) -> Self:
        if self.gated and self.activation == "none":
            raise ValueError("gated needs an activation, silu or gelu")
        if self.gated:
            require_multiple("n", self.n, of=2, because="it counts the gate and the up projection")
        if self.combine and self.activation != "none":
            raise ValueError(
                "an activation belongs to a layer's first GEMM, and combine to its second"
            )
        if self.dtype.bits > 8 and (self.scales or self.output_type != self.dtype):
            raise ValueError(f"scales and c_dtype need an 8-bit dtype, but dtype is {self.dtype}")
        if block_of("a", self.a_scale)[0] > 1:
            raise ValueError(f"a_scale is {self.a_scale}, but tokens cannot share a block; use 1xK")
        if self.a_dtype and not (self.dtype.is_fp8 and block_of("a", self.a_scale)[0]):
            raise ValueError("a_dtype needs the dtype fp8, and an a_scale of row or 1xK")
        require_one_depth(self.a_scale, self.b_scale)
        if self.c_dtype == self._usual_output:
            self._canonicalize(c_dtype=None)
        return self

    @property
    def routes(self) -> int:
        return self.tokens * self.top_k

    @property
    def busy_experts(self) -> int:
        """The most experts that can have tokens. The routing used for timing has that many."""
        return min(self.experts, self.routes)

    @property
    def halves(self) -> int:
        """The columns of B that make one column of C."""
        return 2 if self.gated else 1

    @property
    def width(self) -> int:
        """The columns of C."""
        return self.n // self.halves

    @property
    def _usual_output(self) -> DType:
        return (self.a_dtype or BF16) if self.dtype.bits == 8 else self.dtype

    @property
    def output_type(self) -> DType:
        return self.c_dtype or self._usual_output

    @property
    def largest_fp8(self) -> int:
        return 240 if self.dtype == FP8_FNUZ else 448

    @derived
    def quantised(self) -> Self:
        """The same product, of an A that has been quantised already."""
        return self.changed(a_dtype=None, c_dtype=self.output_type)

    @derived
    def scales(self) -> OperandScales:
        """A's scales take it as one matrix, and B's have the experts as their batch."""
        rows, found = self.routes if self.combine else self.tokens, OperandScales()
        operands = ("a", self.a_scale, (), rows), ("b", self.b_scale, (self.experts,), self.n)
        for name, word, batch, count in operands:
            if word != "none":
                block = block_of(name, word)
                found[name] = Scales(f"{name}_scale", FP32, batch, *block, count, self.k, True)
        return found

    @property
    def a(self) -> Tensor:
        shape = (self.tokens, *[self.top_k] * self.combine, self.k)
        return Tensor.packed(shape, self.a_dtype or self.dtype)

    @property
    def routes_per_row(self) -> int:
        """The routes that read one row of A."""
        return 1 if self.combine else self.top_k

    @property
    def b(self) -> Tensor:
        strides = (1, self.k) if self.layout == "mk_nk" else (self.n, 1)
        return Tensor((self.experts, self.k, self.n), (self.k * self.n, *strides), self.dtype)

    @property
    def c(self) -> Tensor:
        shape = (self.tokens, *[self.top_k] * (not self.combine), self.width)
        return Tensor.packed(shape, self.output_type)

    @property
    def inputs(self) -> dict[str, Tensor]:
        tensors = {
            "a": self.a,
            "b": self.b,
            "expert_ids": Tensor.packed((self.tokens, self.top_k), INT32),
        }
        if self.routing_weights:
            tensors["routing_weights"] = Tensor.packed((self.tokens, self.top_k), FP32)
        tensors |= {scales.name: scales.tensor for scales in self.scales.values()}
        if self.a_dtype:
            del tensors["a_scale"]
        elif (scales := self.scales.get("a")) and scales.lines:
            tensors["a_scale"] = Tensor.packed((*self.a.shape[:-1], scales.steps), FP32)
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

    @derived
    def needed_bytes(self) -> int:
        weights = (it for name, it in self.inputs.items() if name in ("b", "b_scale"))
        expert_bytes = sum(tensor.span_bytes for tensor in weights) // self.experts
        idle = (self.experts - self.busy_experts) * expert_bytes
        return self.bytes - idle if self.c.size else 0

    @property
    def reduction_length(self) -> int:
        return self.k * (self.top_k if self.combine else 1)

    @property
    def factor_types(self) -> tuple[DType, ...]:
        given_scales = len(self.scales) - bool(self.a_dtype)
        return self.a.element, self.dtype, *[FP32] * given_scales

    @property
    def activation_function(self) -> Fused:
        return Fused(_ACTIVATIONS[self.activation])

    @derived
    def fused(self) -> Fused:
        """For the check's bounds, a gate's two sums may count as one, since they are alike."""
        if not self.gated:
            return self.activation_function
        return Fused(Fusion(name="gated", expression=f"{self.activation}(sum) * sum"))

    def planting_sites(self) -> list[Sites]:
        """Leave out the scales, which may be applied before or after a sum."""
        return [it for it in super().planting_sites() if not it.name.endswith("_scale")]

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        from ckprof.registry.ops.moe.routing import awkward_routing, usual_routing

        return {"expert_ids": (awkward_routing if exact else usual_routing)(self, random)}

    def describe(self) -> str:
        words = (
            f"{self.dtype}{f' to {self.c_dtype}' * bool(self.c_dtype)} {self.layout}",
            f"{self.tokens} tokens to {self.top_k} of {self.experts} experts",
            f"N={self.n} K={self.k}",
            *(f"scales of {name} per {getattr(self, it.name)}" for name, it in self.scales.items()),
            f"a quantised from {self.a_dtype}" * bool(self.a_dtype),
            "weighted" * self.routing_weights,
            f"{'gated ' * self.gated}{self.activation}" * (self.activation != "none"),
            "combined" * self.combine,
            "coarse sums" * self.coarse_sums,
        )
        return ", ".join(filter(None, words))

    def with_batch(self, batch: int) -> Self:
        """Change the number of tokens."""
        return self.changed(tokens=batch)

    def cuts(self, flop: int) -> Iterator[Changes]:
        """Cut the experts, and then the longest size. Partial tiles and alignment remain.

        So do two blocks of scales along each axis, so that the check sees a scale change.
        """
        rows = self.routes + self.experts * _PERIOD
        if 2 * rows * round_up(self.n, _PERIOD) * round_up(max(self.k, 1), _PERIOD) <= flop:
            return
        experts = min(self.experts, _FEWEST_EXPERTS)
        yield {"experts": experts, "top_k": min(self.top_k, _FEWEST_EXPERTS - 1)}
        yield {"experts": min(self.experts, max(experts, self.top_k + 1))}
        columns = max(_PERIOD, min(block_of("b", self.b_scale)[0], _LONGEST_KEPT_BLOCK))
        depth = min(self.scales.depth, _LONGEST_KEPT_BLOCK)
        limits = {
            "tokens": (_PERIOD, _PERIOD),
            "n": (self.halves * round_up(columns, _PERIOD), 2 * columns if depth else _PERIOD),
            "k": (_PERIOD, max(2 * depth, _PERIOD)),
        }
        for name in sorted(limits, key=lambda name: -getattr(self, name)):
            yield {name: halved(getattr(self, name), *limits[name])}

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        from ckprof.registry.ops.moe.reference import reference

        return {"c": reference(self, inputs)}

    def reference_program(self) -> Program:
        from ckprof.registry.ops.moe.reference import reference_program

        return reference_program(self)
