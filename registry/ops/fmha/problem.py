"""Attention problems: `o = softmax(scale * q k^T + bias) v`, and its gradients."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.bounded_reference import BoundedReference
from ckprof.registry.core.problem import Array, Tensor
from ckprof.registry.hardware.dtypes import BF16, FP8, FP8_FNUZ, FP16, FP32, INT32
from ckprof.registry.model import AddedLater, derived
from ckprof.registry.ops.fmha.base import Attention
from ckprof.registry.ops.fmha.fields import (
    DESCALES,
    MAX_LENGTH,
    PAGE_GRANULE,
    Factor,
    Length,
    in_order,
)
from ckprof.registry.ops.fmha.strides import Strides, with_strides

if TYPE_CHECKING:
    import numpy as np

__all__ = ["Attention", "BackwardAttention", "ForwardAttention"]


class ForwardAttention(Attention):
    """The forward pass of attention: O = softmax(Q K^T) V for each head.

    A row that sees no key gives zeros, and a log-sum-exp of minus infinity or its sink logit.
    """

    op = "fmha_fwd"
    dtypes = (FP16, BF16, FP32, FP8, FP8_FNUZ)

    v_layout: Literal["r", "c"] = Field(default="r", description="c: V's keys are contiguous.")
    lse: bool = Field(default=False, description="Also store each row's log-sum-exp.")
    logits_soft_cap: Factor = Field(
        default=0.0, ge=0, le=2**16, description="A scaled score x becomes cap * tanh(x / cap)."
    )
    descale: bool = Field(default=False, description="fp8: Q, K and V each come with a factor.")
    s_knew: Length = Field(default=0, description="Keys to append first; s_k counts them.")
    rotary_dim: int = Field(
        default=0, ge=0, multiple_of=16, description="Leading elements of Q and new K to rotate."
    )
    rotary_interleaved: bool = Field(
        default=True, description="Neighbours rotate together; if false, the two halves do."
    )
    page_block_size: Length = Field(
        default=0,
        multiple_of=PAGE_GRANULE,
        description="Keys in one page of the cache; 0 for no pages.",
    )
    cache_batch_idx: bool = Field(
        default=False, description="An input says which entry of the cache each sequence has."
    )
    cache_size: Length = Field(
        default=0, description="Pages or entries of the cache; 0 means as many as are needed."
    )

    @model_validator(mode="after")
    def _cache_is_possible(self) -> Self:
        if self.descale and self.dtype.bits > 8:
            raise ValueError(f"descale needs fp8, but dtype is {self.dtype}")
        if self.s_knew > (shortest := min(self.k_lengths or (self.s_k,))):
            raise ValueError(f"s_knew is {self.s_knew}, but a sequence has only {shortest} keys")
        if self.rotary_dim > self.d:
            raise ValueError(f"rotary_dim is {self.rotary_dim}, but d is only {self.d}")
        if self.rotary_dim and self.dtype.bits == 8:
            raise ValueError(f"rotary_dim needs fp16, bf16 or fp32, but dtype is {self.dtype}")
        if self.cache_batch_idx and (self.page_block_size or self.mode == "group"):
            raise ValueError("cache_batch_idx needs batch mode and no page_block_size")
        if self.page_block_size and self.k_spans:
            raise ValueError("k_spans has no meaning with page_block_size")
        if self.cache_size and not (self.page_block_size or self.cache_batch_idx):
            raise ValueError("cache_size needs page_block_size or cache_batch_idx")
        if 0 < self.cache_size < self._needed_entries:
            raise ValueError(
                f"cache_size is {self.cache_size}, but the sequences need {self._needed_entries}"
            )
        if self._needed_entries > MAX_LENGTH:
            raise ValueError(f"page_block_size gives more than {MAX_LENGTH} pages")
        if self.strides_v and self.v_layout == "c":
            raise ValueError("strides_v needs v_layout r")
        if self.cache_size == self._needed_entries:
            self._canonicalize(cache_size=0)
        if not self.rotary_dim:
            self._canonicalize(rotary_interleaved=True)
        self._canonicalize_strides(written=("o", *self._in_place))
        return self

    @property
    def _in_place(self) -> str:
        """Appending and rotating work in place, so their tensors are inputs and outputs."""
        return "q" * bool(self.rotary_dim) + "kv" * bool(self.s_knew)

    @property
    def _dense(self) -> dict[str, Tensor]:
        return self._forward_tensors | self._dense_inputs

    @property
    def _packs_keys(self) -> bool:
        return self.mode == "group" and not self.page_block_size

    @property
    def _needed_entries(self) -> int:
        if not self.page_block_size:
            return self.b
        if not self.k_lengths:
            return self.b * ceil_div(self.s_k, self.page_block_size)
        return sum(ceil_div(keys, self.page_block_size) for keys in self.k_lengths)

    @property
    def cache_entries(self) -> int:
        """The first axis of K and V, if they are paged or indexed."""
        return self.cache_size or self._needed_entries

    def _kv_tensor(self, name: str, entries: int, rows: int) -> Tensor:
        order: str = self.layout
        if name == "v" and self.v_layout == "c":
            order = "bhds" if self.layout == "bhsd" else "bdhs"
        shape = (entries, self.h_k, rows, self.d if name == "k" else self.d_v)
        return in_order(shape, order, self.dtype)

    @property
    def _dense_inputs(self) -> dict[str, Tensor]:
        entries, _, rows = self.extents
        if self.page_block_size or self.cache_batch_idx:
            entries, rows = self.cache_entries, self.page_block_size or rows
        found = {
            "q": self._forward_tensors["q"],
            **{name: self._kv_tensor(name, entries, rows) for name in "kv"},
            **self._side_inputs,
        }
        if self.page_block_size:
            pages = ceil_div(self.s_k, self.page_block_size)
            found["block_table"] = Tensor.packed((self.b, pages), INT32)
        if self.cache_batch_idx:
            found["cache_batch_idx"] = Tensor.packed((self.b,), INT32)
        if self.s_knew:
            found |= {f"{name}_new": self._kv_tensor(name, self.b, self.s_knew) for name in "kv"}
        if self.rotary_dim:
            positions = self.s_k - self.s_knew + max(self.s, self.s_knew)
            table = Tensor.packed((positions, self.rotary_dim // 2), self.dtype)
            found |= {"cos": table, "sin": table}
        return found | dict.fromkeys(DESCALES * self.descale, Tensor.packed((1,), FP32))

    @derived
    def inputs(self) -> dict[str, Tensor]:
        return with_strides(self, self._dense_inputs)

    @derived
    def outputs(self) -> dict[str, Tensor]:
        tensors = with_strides(self, self._forward_tensors) | self.inputs
        return {name: tensors[name] for name in ("o", *["lse"] * self.lse, *self._in_place)}

    @property
    def flop(self) -> int:
        return 2 * self.h * self.area * (self.d + self.d_v)

    def _bytes_with(self, queries: int, keys: int) -> int:
        read = self.h * queries * self.d + self.h_k * keys * (self.d + self.d_v)
        written = self.h * self.total_queries * self.d_v
        return read * self.dtype.bytes + written * self.output_type.bytes

    @property
    def bytes(self) -> int:
        return self._bytes_with(self.total_queries, self.total_keys)

    @property
    def needed_bytes(self) -> int:
        lse = self.lse * self.h * self.total_queries * FP32.bytes
        return self._bytes_with(*self._visible) + lse + self._needed_bias_bytes

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        from ckprof.registry.ops.fmha.side_inputs import drawn_forward_inputs

        return drawn_forward_inputs(self, random, sharp=exact)

    def bounded_reference(self, second: bool) -> BoundedReference:
        from ckprof.registry.ops.fmha.reference.cases import ForwardReference

        return ForwardReference(self, sharp=second)

    def with_batch(self, batch: int) -> Self:
        return Attention.with_batch(self.changed(cache_size=0), batch)

    def _features(self) -> list[str]:
        rotary = f"rotary {self.rotary_dim}" + " in halves" * (not self.rotary_interleaved)
        return [
            *super()._features(),
            f"soft cap {self.logits_soft_cap:g}" * bool(self.logits_soft_cap),
            "descaled" * self.descale,
            "V by columns" * (self.v_layout == "c"),
            "lse" * self.lse,
            f"{self.s_knew} new keys" * bool(self.s_knew),
            rotary * bool(self.rotary_dim),
            f"pages of {self.page_block_size}" * bool(self.page_block_size),
            "indexed cache" * self.cache_batch_idx,
        ]


class BackwardAttention(Attention):
    """The backward pass of attention: the gradients of Q, K and V.

    `o` and `lse` are the forward pass's results. The gradients have the layouts of dense tensors,
    unless they are given strides of their own.
    """

    op = "fmha_bwd"
    dtypes = (FP16, BF16, FP32)

    dbias: bool = Field(default=False, description="Also store the gradient of an added bias.")
    deterministic: bool = Field(default=False, description="No atomics: results repeat exactly.")
    strides_do: Annotated[Strides, AddedLater] = Field(default=(), description="The strides of dO.")
    strides_dq: Annotated[Strides, AddedLater] = Field(default=(), description="The strides of dQ.")
    strides_dk: Annotated[Strides, AddedLater] = Field(default=(), description="The strides of dK.")
    strides_dv: Annotated[Strides, AddedLater] = Field(default=(), description="The strides of dV.")

    @model_validator(mode="after")
    def _has_a_bias(self) -> Self:
        if self.dbias and self.bias != "added":
            raise ValueError(f"dbias needs an added bias, but bias is {self.bias}")
        self._canonicalize_strides(written=("dq", "dk", "dv"))
        return self

    @property
    def forward(self) -> ForwardAttention:
        """The forward problem that computes `o` and `lse`."""
        shared = {name: getattr(self, name) for name in Attention.model_fields}
        return ForwardAttention(**shared, lse=True)

    @property
    def _dense(self) -> dict[str, Tensor]:
        forward = self._forward_tensors
        return forward | {f"d{name}": forward[name] for name in "oqkv"} | self._side_inputs

    @derived
    def inputs(self) -> dict[str, Tensor]:
        forward = self._forward_tensors
        return with_strides(self, {**forward, "do": forward["o"], **self._side_inputs})

    @derived
    def outputs(self) -> dict[str, Tensor]:
        forward = self._forward_tensors
        found = with_strides(self, {f"d{name}": forward[name] for name in "qkv"})
        if self.dbias:
            found["dbias"] = Tensor.packed((self.b, self.h, self.s, self.s_k), self.bias_type)
        if self.sink_logit:
            found["dsink_logits"] = forward["lse"]
        return found

    @property
    def flop(self) -> int:
        return 2 * self.h * self.area * (3 * self.d + 2 * self.d_v)

    def _bytes_with(self, queries: int, keys: int) -> int:
        of_queries = queries * (self.d + 2 * self.d_v) + self.total_queries * self.d
        of_keys = (keys + self.total_keys) * (self.d + self.d_v)
        elements = self.h * of_queries + self.h_k * of_keys
        return elements * self.dtype.bytes + self.h * queries * FP32.bytes

    @property
    def bytes(self) -> int:
        return self._bytes_with(self.total_queries, self.total_keys)

    @property
    def needed_bytes(self) -> int:
        dbias = self.outputs["dbias"].span_bytes if self.dbias else 0
        return self._bytes_with(*self._visible) + dbias + self._needed_bias_bytes

    def bounded_reference(self, second: bool) -> BoundedReference:
        from ckprof.registry.ops.fmha.reference.cases import BackwardReference

        return BackwardReference(self, sharp=second)

    def _features(self) -> list[str]:
        return [*super()._features(), "dbias" * self.dbias, "deterministic" * self.deterministic]
