"""Attention problems: `o = softmax(scale * q k^T + bias) v`, and its gradients."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.dtypes import BF16, FP32, INT32, DType
from ckprof.registry.fmha.mask import Mask, MaskField
from ckprof.registry.launch import Program
from ckprof.registry.model import derived
from ckprof.registry.problem import Array, Problem, Tensor, packed_strides

MAX_LENGTH = 2**28
MAX_HEAD = 256
Length = Annotated[int, Field(ge=0, le=MAX_LENGTH)]
Layout = Literal["bhsd", "bshd"]


class Sequence(NamedTuple):
    """One row of the `sequences` table. Starts count rows of the packed tensors in group mode."""

    first_query: int
    queries: int
    first_key: int
    keys: int


class Attention(Problem):
    """What both directions share."""

    mode: Literal["batch", "group"] = Field(
        default="batch", description="group: sequences of any lengths, packed end to end."
    )
    b: int = Field(ge=0, le=MAX_LENGTH, description="Sequences.")
    h: int = Field(ge=1, le=2**16, description="Heads of Q.")
    h_k: int = Field(ge=1, description="Heads of K and V, which must divide h; if left out, h.")
    s: Length = Field(description="Queries of each sequence, or of the longest.")
    s_k: Length = Field(description="Keys of each sequence, or of the longest; if left out, s.")
    d: int = Field(ge=1, le=MAX_HEAD, description="Head size of Q and K.")
    d_v: int = Field(ge=1, le=MAX_HEAD, description="Head size of V; if left out, d.")
    q_lengths: tuple[Length, ...] = Field(default=(), description="Queries of each sequence.")
    k_lengths: tuple[Length, ...] = Field(default=(), description="Keys of each sequence.")
    q_spans: tuple[Length, ...] = Field(
        default=(), description="Group mode: rows from each sequence's first query to the next's."
    )
    k_spans: tuple[Length, ...] = Field(default=(), description="The same for keys.")
    scale: float = Field(default=0, allow_inf_nan=False, description="0 means 1/sqrt(d).")
    mask: MaskField = Field(default=Mask(), description="none, causal, t:LEFT,RIGHT or b:L,R.")
    bias: Literal["none", "added", "alibi"] = Field(default="none", description="Of the scores.")
    bias_per: Literal["all", "head", "batch_and_head"] = Field(
        default="all", description="What has a bias matrix, or an ALiBi slope, of its own."
    )
    p_drop: float = Field(default=0, ge=0, lt=1, description="Probability of dropout.")
    drop_seed: int = Field(default=1, ge=0, lt=2**64, description="Philox's key.")
    drop_offset: int = Field(default=0, ge=0, lt=2**64, description="Added to Philox's counter.")
    layout: Layout = Field(default="bhsd", description="Memory order of Q, K and V.")
    o_layout: Layout = Field(default="bhsd", description="Memory order of O.")

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        twins = {"h_k": "h", "s_k": "s", "d_v": "d"}
        return {**{name: values[twin] for name, twin in twins.items() if twin in values}, **values}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.h % self.h_k:
            raise ValueError(f"h_k is {self.h_k}, but must divide h, which is {self.h}")
        return self

    @property
    def softmax_scale(self) -> float:
        return self.scale or float(self.d**-0.5)

    @property
    def has_table(self) -> bool:
        """Whether kernels read starts and lengths from the input `sequences`."""
        return self.mode == "group" or bool(self.q_lengths or self.k_lengths)

    @derived
    def sequences(self) -> tuple[Sequence, ...]:
        columns = []
        for longest, given, spans in (
            (self.s, self.q_lengths, self.q_spans),
            (self.s_k, self.k_lengths, self.k_spans),
        ):
            lengths = given or (longest,) * self.b
            steps = spans or lengths if self.mode == "group" else (0,) * self.b
            columns += [tuple(accumulate(steps, initial=0))[:-1], lengths]
        return tuple(map(Sequence, *columns))

    @derived
    def extents(self) -> tuple[int, int, int]:
        """The tensors' batch, and their rows of queries and of keys."""
        if self.mode == "batch":
            return self.b, self.s, self.s_k
        return (
            1,
            sum(self.q_spans or self.q_lengths) or self.b * self.s,
            sum(self.k_spans or self.k_lengths) or self.b * self.s_k,
        )

    @derived
    def area(self) -> int:
        """The pairs of a query and a key that one head sees, over all sequences."""
        if not (self.q_lengths or self.k_lengths):
            return self.b * self.mask.area(self.s, self.s_k)
        return sum(self.mask.area(it.queries, it.keys) for it in self.sequences)

    @property
    def output_type(self) -> DType:
        return BF16 if self.dtype.bits == 8 else self.dtype

    @derived
    def _forward_tensors(self) -> dict[str, Tensor]:
        batch, queries, keys = self.extents
        shape = (batch, self.h, queries)
        return {
            "q": _heads((*shape, self.d), self.layout, self.dtype),
            "k": _heads((batch, self.h_k, keys, self.d), self.layout, self.dtype),
            "v": _heads((batch, self.h_k, keys, self.d_v), self.layout, self.dtype),
            "o": _heads((*shape, self.d_v), self.o_layout, self.output_type),
            "lse": Tensor(shape, packed_strides(shape), FP32),
        }

    @property
    def _side_inputs(self) -> dict[str, Tensor]:
        found = {"sequences": Tensor((self.b, 4), (4, 1), INT32)} if self.has_table else {}
        batch = self.b if self.bias_per == "batch_and_head" else 1
        if self.bias == "added":
            shape = (batch, 1 if self.bias_per == "all" else self.h, self.s, self.s_k)
            found["bias"] = Tensor(shape, packed_strides(shape), self.output_type)
        elif self.bias == "alibi":
            found["slopes"] = Tensor((batch, self.h), (self.h, 1), FP32)
        return found

    @property
    def reduction_length(self) -> int:
        return self.s_k

    def describe(self) -> str:
        sizes = f"b={self.b} h={self.h}/{self.h_k} s={self.s}/{self.s_k} d={self.d}/{self.d_v}"
        return f"{self.dtype} {self.layout}, {sizes}, mask {self.mask}"

    def with_batch(self, batch: int) -> Self:
        return self.model_validate({**dict(self), "b": batch})

    def shrink(self, flop: int) -> Self:
        raise NotImplementedError

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        raise NotImplementedError

    def reference_program(self) -> Program:
        raise NotImplementedError


class ForwardAttention(Attention):
    """A row that sees no key gives zeros, and a log-sum-exp of minus infinity."""

    op = "fmha_fwd"

    v_layout: Literal["r", "c"] = Field(default="r", description="c: V runs along the keys.")
    lse: bool = Field(default=False, description="Also store each row's log-sum-exp.")

    @derived
    def inputs(self) -> dict[str, Tensor]:
        return {name: self._forward_tensors[name] for name in "qkv"} | self._side_inputs

    @derived
    def outputs(self) -> dict[str, Tensor]:
        return {name: self._forward_tensors[name] for name in ("o", "lse")[: 1 + self.lse]}

    @property
    def flop(self) -> int:
        return 2 * self.h * self.area * (self.d + self.d_v)


class BackwardAttention(Attention):
    """`o` and `lse` are the forward pass's results. Each gradient is laid out as its tensor."""

    op = "fmha_bwd"

    dbias: bool = Field(default=False, description="Also store the gradient of an added bias.")
    deterministic: bool = Field(default=False, description="No atomics: results repeat exactly.")

    @derived
    def inputs(self) -> dict[str, Tensor]:
        return {**self._forward_tensors, "do": self._forward_tensors["o"], **self._side_inputs}

    @derived
    def outputs(self) -> dict[str, Tensor]:
        found = {f"d{name}": self._forward_tensors[name] for name in "qkv"}
        if self.dbias:
            shape = (self.b, self.h, self.s, self.s_k)
            found["dbias"] = Tensor(shape, packed_strides(shape), self.dtype)
        return found

    @property
    def flop(self) -> int:
        return 2 * self.h * self.area * (3 * self.d + 2 * self.d_v)


def _heads(shape: tuple[int, int, int, int], layout: Layout, element: DType) -> Tensor:
    _, heads, rows, size = shape
    inner = (rows * size, size) if layout == "bhsd" else (size, heads * size)
    return Tensor(shape, (heads * rows * size, *inner, 1), element)
