"""What forward and backward attention share: sequences, heads, the mask, bias and dropout."""

from abc import abstractmethod
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from math import floor, isclose
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.bounded_reference import BoundedReference
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Array, Changes, Problem, Sizes, Tensor
from ckprof.registry.hardware.dtypes import BF16, BOOL, FP32, INT32, DType
from ckprof.registry.model import AddedLater, derived
from ckprof.registry.ops.fmha import shrink, strides
from ckprof.registry.ops.fmha.fields import (
    MAX_HEAD,
    MAX_LENGTH,
    MAX_LISTED,
    SIDES,
    Factor,
    Layout,
    Length,
    Real,
    Word,
    in_order,
)
from ckprof.registry.ops.fmha.mask import Mask, MaskField
from ckprof.registry.ops.fmha.strides import Strides, given_strides

if TYPE_CHECKING:
    import numpy as np


class Sequence(NamedTuple):
    """One row of the `sequences` table. Starts count rows of the packed tensors in group mode."""

    first_query: int
    queries: int
    first_key: int
    keys: int


class Attention(Problem):
    """Validation canonicalizes the fields, so two ways to write one problem give equal models."""

    size_fields = ("b", "h_k", "s", "s_k")
    dtypes: ClassVar[tuple[DType, ...]]

    mode: Literal["batch", "group"] = Field(
        default="batch", description="group: sequences of any lengths, packed end to end."
    )
    b: int = Field(ge=0, le=MAX_LENGTH, description="Sequences.")
    h: int = Field(ge=1, le=2**16, description="Heads of Q.")
    # `_fill_in` supplies h_k, s_k and d_v if they are left out.
    h_k: int = Field(
        default_factory=int,
        ge=1,
        description="Heads of K and V, which must divide h; if left out, h.",
    )
    s: Length = Field(description="Queries of each sequence, or of the longest.")
    s_k: Length = Field(
        default_factory=int, description="Keys of each sequence, or of the longest; if left out, s."
    )
    d: int = Field(ge=1, le=MAX_HEAD, description="Head size of Q and K.")
    d_v: int = Field(
        default_factory=int, ge=1, le=MAX_HEAD, description="Head size of V; if left out, d."
    )
    q_lengths: tuple[Length, ...] = Field(default=(), description="Queries of each sequence.")
    k_lengths: tuple[Length, ...] = Field(default=(), description="Keys of each sequence.")
    q_spans: tuple[Length, ...] = Field(
        default=(), description="Group mode: rows from each sequence's first query to the next's."
    )
    k_spans: tuple[Length, ...] = Field(default=(), description="The same for keys.")
    scale: Factor = Field(default=0.0, ge=0, le=2**16, description="0 means 1/sqrt(d).")
    mask: MaskField = Field(
        default=Mask(),
        description="none, causal, t:LEFT,RIGHT or b:L,R, then any sink keys: t:L,R,4.",
    )
    bias: Literal["none", "added", "boolean", "alibi"] = Field(
        default="none", description="The scores' bias. A boolean one hides the keys that are false."
    )
    bias_per: Literal["all", "head", "batch", "batch_and_head"] = Field(
        default="all", description="Which heads get their own bias matrix or ALiBi slope."
    )
    fp32_bias: Annotated[bool, AddedLater] = Field(
        default=False, description="An added bias and its gradient are fp32 instead of O's type."
    )
    sink_logit: Annotated[bool, AddedLater] = Field(
        default=False, description="Each head has a learned logit that joins every row's softmax."
    )
    p_drop: Real = Field(default=0.0, ge=0, lt=1, description="Probability of dropout.")
    drop_seed: Word = Field(default=1, description="Philox's key.")
    drop_offset: Word = Field(default=0, description="Added to Philox's counter.")
    layout: Layout = Field(default="bhsd", description="Memory order of Q, K and V.")
    o_layout: Layout = Field(default="bhsd", description="Memory order of O.")
    strides_q: Annotated[Strides, AddedLater] = Field(
        default=(), description="Q's batch, head and row strides; if left out, Q is dense."
    )
    strides_k: Annotated[Strides, AddedLater] = Field(default=(), description="The same for K.")
    strides_v: Annotated[Strides, AddedLater] = Field(default=(), description="The same for V.")
    strides_o: Annotated[Strides, AddedLater] = Field(default=(), description="The same for O.")
    strides_bias: Annotated[Strides, AddedLater] = Field(
        default=(), description="The same for the bias. A row stride of 0 repeats one row."
    )
    wide_offsets: Annotated[bool, AddedLater] = Field(
        default=False, description="Use the kernels for tensors of 2 GiB or more, at any size."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        values = dict(values)
        if values.get("mode") == "group" and "s_k" not in values:
            values.setdefault("k_lengths", values.get("q_lengths", ()))
        for longest, lengths, _ in SIDES:
            with suppress(KeyError, TypeError, ValueError):  # The field's validator reports it.
                values.setdefault(longest, max(map(int, values[lengths])))
                values.setdefault("b", len(values[lengths]))
        twins = {"h_k": "h", "s_k": "s", "d_v": "d"}
        return {name: values[twin] for name, twin in twins.items() if twin in values} | values

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.dtype not in self.dtypes:
            names = ", ".join(map(str, self.dtypes))
            raise ValueError(f"dtype is {self.dtype}, but {self.op} takes {names}")
        if self.h % self.h_k:
            raise ValueError(f"h_k is {self.h_k}, but must divide h, which is {self.h}")
        if self.b > MAX_LISTED and (self.has_table or self.q_spans or self.k_spans):
            raise ValueError(f"b is {self.b}, but a table holds at most {MAX_LISTED} sequences")
        for side in SIDES:
            self._canonicalize_side(*side)
        if isclose(self.scale, self.d**-0.5, rel_tol=1e-9):
            self._canonicalize(scale=0.0)
        if self.bias != "added" or self.dtype == FP32:
            self._canonicalize(fp32_bias=False)
        if self.bias == "none":
            self._canonicalize(bias_per="all")
        elif self.bias == "alibi":
            self._canonicalize(bias_per="batch_and_head" if self.bias_per_batch else "head")
        if not self.p_drop:
            self._canonicalize(drop_seed=1, drop_offset=0)
        return self

    def _canonicalize_side(self, longest_name: str, lengths_name: str, spans_name: str) -> None:
        longest, lengths, spans = (
            getattr(self, name) for name in (longest_name, lengths_name, spans_name)
        )
        lengths, spans = (it * self.b if len(it) == 1 else it for it in (lengths, spans))
        for name, values in ((lengths_name, lengths), (spans_name, spans)):
            if values and len(values) != self.b:
                raise ValueError(f"{name} has {len(values)} values, but b is {self.b}")
        if lengths and max(lengths) > longest:
            raise ValueError(
                f"{lengths_name} holds {max(lengths)}, but {longest_name} is only {longest}"
            )
        if self.mode == "group":
            lengths = lengths or (longest,) * self.b
            longest = max(lengths, default=longest)
            for length, span in zip(lengths, spans, strict=False):
                if span < length:
                    raise ValueError(f"{spans_name} holds {span} for a sequence of {length}")
            if (rows := sum(spans or lengths)) > MAX_LENGTH:
                raise ValueError(f"{longest_name} adds up to {rows} rows; at most {MAX_LENGTH}")
        elif spans:
            raise ValueError(f"{spans_name} needs group mode")
        self._canonicalize(
            **{
                longest_name: longest,
                lengths_name: () if set(lengths) == {longest} else lengths,
                spans_name: () if spans == lengths else spans,
            }
        )

    def _canonicalize_strides(self, written: Container[str]) -> None:
        """The last step of validation, because the tensors' shapes must be settled."""
        for name, given in given_strides(self).items():
            found = strides.canonical(name, given, self._dense.get(name), name in written)
            self._canonicalize(**{strides.PREFIX + name: found})

    @property
    def peer_count(self) -> int:
        return 2

    @property
    @abstractmethod
    def _dense(self) -> dict[str, Tensor]:
        """The tensors as they are if no strides are given."""

    @property
    def head_strides(self) -> tuple[int, ...]:
        """All given strides of Q, K, V, O and their gradients. An access must divide them."""
        given = given_strides(self).items()
        return tuple(stride for name, each in given if name != "bias" for stride in each)

    def changed(self, **values: Any) -> Self:
        """Given strides follow a change of the sizes, unless they are changed too."""
        fields = {strides.PREFIX + name: name for name in given_strides(self)}
        if kept := {field: name for field, name in fields.items() if field not in values}:
            dense = super().changed(**values | dict.fromkeys(fields, ())).tensors
            for field, name in kept.items():
                fits = name in dense and strides.fitted(self.tensors[name], dense[name].shape)
                values[field] = fits or ()
        return super().changed(**values)

    @property
    def softmax_scale(self) -> float:
        return self.scale or float(self.d**-0.5)

    @property
    def drop_threshold(self) -> int:
        """Dropout keeps a score whose random byte is at most this."""
        return floor((1 - self.p_drop) * 255)

    @property
    def has_table(self) -> bool:
        """Whether kernels read starts and lengths from the input `sequences`."""
        return self.mode == "group" or bool(self.q_lengths or self.k_lengths)

    @property
    def has_padding(self) -> bool:
        return self.has_table

    @property
    def _packs_keys(self) -> bool:
        return self.mode == "group"

    @property
    def sequences(self) -> tuple[Sequence, ...]:
        columns = []
        for longest, given, spans, is_packed in (
            (self.s, self.q_lengths, self.q_spans, self.mode == "group"),
            (self.s_k, self.k_lengths, self.k_spans, self._packs_keys),
        ):
            lengths = given or (longest,) * self.b
            steps = spans or lengths if is_packed else (0,) * self.b
            columns += [tuple(accumulate(steps, initial=0))[:-1], lengths]
        return tuple(map(Sequence, *columns))

    @property
    def extents(self) -> tuple[int, int, int]:
        """The length of the tensors' batch axis, and their numbers of query rows and key rows."""
        if self.mode == "batch":
            return self.b, self.s, self.s_k
        keys = sum(self.k_spans) or self.total_keys if self._packs_keys else self.s_k
        return 1, sum(self.q_spans) or self.total_queries, keys

    @property
    def total_queries(self) -> int:
        return sum(self.q_lengths) if self.q_lengths else self.b * self.s

    @property
    def total_keys(self) -> int:
        return sum(self.k_lengths) if self.k_lengths else self.b * self.s_k

    @property
    def length_counts(self) -> tuple[tuple[int, int, int], ...]:
        """Triples of a number of sequences, their query length and their key length."""
        if not (self.q_lengths or self.k_lengths):
            return ((self.b, self.s, self.s_k),)
        return tuple((1, it.queries, it.keys) for it in self.sequences)

    @derived
    def area(self) -> int:
        """The number of unmasked query-key pairs in one head, summed over all sequences."""
        return sum(count * self.mask.area(*lengths) for count, *lengths in self.length_counts)

    @property
    def _visible(self) -> tuple[int, int]:
        """The numbers of queries and of keys that are not fully masked, over all sequences."""
        each = [(count, self.mask.reach(*lengths)) for count, *lengths in self.length_counts]
        return sum(n * reach[0] for n, reach in each), sum(n * reach[1] for n, reach in each)

    @property
    def output_type(self) -> DType:
        return BF16 if self.dtype.bits == 8 else self.dtype

    @property
    def bias_type(self) -> DType:
        return BOOL if self.bias == "boolean" else FP32 if self.fp32_bias else self.output_type

    @property
    def has_bias_matrix(self) -> bool:
        return self.bias in ("added", "boolean")

    @property
    def bias_per_batch(self) -> bool:
        return self.bias_per in ("batch", "batch_and_head")

    @property
    def bias_per_head(self) -> bool:
        return self.bias_per in ("head", "batch_and_head")

    @property
    def _forward_tensors(self) -> dict[str, Tensor]:
        batch, queries, keys = self.extents
        shape = (batch, self.h, queries)
        return {
            "q": in_order((*shape, self.d), self.layout, self.dtype),
            "k": in_order((batch, self.h_k, keys, self.d), self.layout, self.dtype),
            "v": in_order((batch, self.h_k, keys, self.d_v), self.layout, self.dtype),
            "o": in_order((*shape, self.d_v), self.o_layout, self.output_type),
            "lse": Tensor.packed(shape, FP32),
        }

    @property
    def _side_inputs(self) -> dict[str, Tensor]:
        found = {"sequences": Tensor.packed((self.b, 4), INT32)} if self.has_table else {}
        batch = self.b if self.bias_per_batch else 1
        if self.has_bias_matrix:
            shape = (batch, self.h if self.bias_per_head else 1, self.s, self.s_k)
            found["bias"] = Tensor.packed(shape, self.bias_type)
        elif self.bias == "alibi":
            found["slopes"] = Tensor.packed((batch, self.h), FP32)
        if self.sink_logit:
            found["sink_logits"] = Tensor.packed((self.h,), FP32)
        return found

    @property
    def _needed_bias_bytes(self) -> int:
        if not self.has_bias_matrix:
            return 0
        bias = self.inputs["bias"]
        visible = bias.shape[0] * bias.shape[1] * self.area // max(self.b, 1)
        return min(visible, bias.distinct) * self.bias_type.bytes

    @property
    def reduction_length(self) -> int:
        return self.s_k

    def _features(self) -> list[str]:
        added = "fp32 " * self.fp32_bias + "bias"
        bias = {"added": added, "boolean": "boolean mask", "alibi": "ALiBi"}.get(self.bias)
        strided = "/".join(given_strides(self))
        return [
            f"mask {self.mask}" * bool(self.mask),
            f"{bias} per {self.bias_per.replace('_', ' ')}".removesuffix(" per all") * bool(bias),
            "sink logit" * self.sink_logit,
            f"strided {strided}" * bool(strided),
            f"scale {self.scale:g}" * bool(self.scale),
            f"dropout {self.p_drop:g}" * bool(self.p_drop),
        ]

    def describe(self) -> str:
        def pair(first: object, second: object) -> str:
            return f"{first}" if first == second else f"{first}/{second}"

        def lengths(longest: int, each: tuple[int, ...]) -> str:
            return (
                f"{min(each)}..{max(each)}" if len(set(each)) > 1 else str(max(each or [longest]))
            )

        s = pair(lengths(self.s, self.q_lengths), lengths(self.s_k, self.k_lengths))
        parts = (
            f"{self.dtype} {pair(self.layout, self.o_layout)}" + " group" * (self.mode == "group"),
            f"b={self.b} h={pair(self.h, self.h_k)} s={s} d={pair(self.d, self.d_v)}",
            *self._features(),
        )
        return ", ".join(filter(None, parts))

    def with_batch(self, batch: int) -> Self:
        """Lists of lengths are repeated or cut to fit the new batch."""
        lists = {name: getattr(self, name) for side in SIDES for name in side[1:]}
        count = min(batch, MAX_LISTED)
        return self.changed(
            b=batch,
            **{name: (it * ceil_div(count, len(it)))[:count] for name, it in lists.items() if it},
        )

    @property
    def traits(self) -> dict[str, Any]:
        return shrink.without_sizes(self, super().traits)

    def resizing(self, sizes: Sizes) -> Changes:
        return {**sizes, "h": self.h // self.h_k * sizes.get("h_k", self.h_k)}

    def cuts(self, flop: int) -> Iterator[Changes]:
        return shrink.cuts(self, flop)

    # These methods import their modules late, because NumPy is slow to load.

    def default_inputs(self) -> dict[str, Array]:
        from ckprof.registry.ops.fmha.side_inputs import default_inputs

        return default_inputs(self)

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        from ckprof.registry.ops.fmha.side_inputs import drawn_inputs

        return drawn_inputs(self, random, sharp=exact)

    @abstractmethod
    def bounded_reference(self, second: bool) -> BoundedReference: ...

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Rows that belong to no sequence are NaN."""
        answers = self.bounded_reference(second=False).answers({**self.default_inputs(), **inputs})
        return {name: answer.expected for name, answer in answers.items()}

    def reference_program(self) -> Program:
        return self.bounded_reference(second=False).answering_program()
