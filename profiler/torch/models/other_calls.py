"""The heavy calls that `ckprof.torch` has no operator for. Some of them are problems of ckprof."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ckprof.profiler.torch.models.calls import Function
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.settings import needs_gradient
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.gemm.grouped_problem import GroupedGemmProblem
from ckprof.registry.ops.gemm.problem import GemmProblem
from ckprof.registry.ops.pool.backward import PoolBackwardProblem
from ckprof.registry.ops.pool.problem import PoolProblem
from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem
from ckprof.registry.reading import validated

_HEAVY = re.compile(
    r"conv(\d|ol|_)|mm(_|$)|mv_?$|matmul|linear$|dot$|einsum|attention|transformer|experts"
    r"|lstm|gru|rnn|pool|_norm|softmax|cross_entropy|cdist"
)
_TYPES = {
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.float32: "fp32",
    torch.int8: "int8",
    torch.float8_e4m3fn: "fp8",
    torch.float8_e5m2: "bf8",
    torch.float8_e4m3fnuz: "fp8_fnuz",
    torch.float8_e5m2fnuz: "bf8_fnuz",
}


def name_of(function: Function) -> str:
    packet = getattr(function, "overloadpacket", function)
    return str(getattr(packet, "__name__", type(function).__name__))


def is_heavy(function: Function) -> bool:
    """Whether a report should name it. Nobody can tell what another library's operator does."""
    module = getattr(function, "__module__", None) or ""
    is_foreign = "ops." in module and not module.endswith((".aten", ".prims", ".profiler"))
    return is_foreign or bool(_HEAVY.search(name_of(function)))


def _type_of(tensor: Tensor) -> str:
    refuse_unless(tensor.dtype in _TYPES, f"ckprof has no kernels for {tensor.dtype}")
    return _TYPES[tensor.dtype]


def _layout_of(a: Tensor, b: Tensor) -> str:
    return f"{'mk' if a.stride(-1) == 1 else 'km'}_{'kn' if b.stride(-1) == 1 else 'nk'}"


def _product(a: Tensor, b: Tensor) -> dict[str, object]:
    (m, k), n = a.shape[-2:], b.shape[-1]
    return {"dtype": _type_of(a), "layout": _layout_of(a, b), "m": m, "n": n, "k": k}


def _int_mm(c: Tensor, input: Tensor, mat2: Tensor) -> list[Problem]:
    return [validated(GemmProblem, _product(input, mat2) | {"c_dtype": "int32"})]


def _scaled_mm(
    c: Tensor,
    input: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> list[Problem]:
    refuse_unless(scale_a.dtype == torch.float32, "its scales are swizzled")
    fields = _product(input, mat2) | {
        "b_dtype": _type_of(mat2),
        "c_dtype": _type_of(c),
        "a_scale": _scale_of(input, scale_a, "row"),
        "b_scale": _scale_of(mat2, scale_b, "column"),
        "scale_dtype": "fp32",
        "coarse_sums": True,  # That is how PyTorch's kernels add on Hopper.
        **({} if bias is None else {"fusion": "add", "stride_d0": 0}),
    }
    return [validated(ScaledGemmProblem, fields)]


def _scale_of(matrix: Tensor, scales: Tensor, line: str) -> str:
    if scales.numel() == 1:
        return "tensor"
    if scales.dim() == 1 or scales.shape[line == "row"] == 1:
        return line
    pairs = zip(matrix.shape, scales.shape, strict=True)
    return "x".join("1" if size == count else "128" for size, count in pairs)


def _grouped_mm(
    c: Tensor, input: Tensor, mat2: Tensor, offs: Tensor | None = None, *_: object, **__: object
) -> list[Problem]:
    """Each expert's matrix takes a range of the rows. The workload keeps this call's ranges."""
    refuse_unless((input.dim(), mat2.dim()) == (2, 3), "its groups are not ranges of rows")
    assert offs is not None
    m = tuple(end - start for start, end in pairwise([0, *offs.tolist()]))
    k, n = ((size,) * len(m) for size in mat2.shape[1:])
    by_columns = mat2.stride(-1) != 1
    products = [(_layout_of(input, mat2), m, n, k)]
    if needs_gradient(input):
        products.append(("mk_kn" if by_columns else "mk_nk", m, k, n))
    if needs_gradient(mat2):
        products.append(("km_kn", n, k, m) if by_columns else ("km_kn", k, n, m))
    named = (dict(zip(("layout", "m", "n", "k"), it, strict=True)) for it in products)
    return [validated(GroupedGemmProblem, it | {"dtype": _type_of(input)}) for it in named]


def _pooling(axes: int, x: Tensor, **fields: Any) -> list[Problem]:
    x = x[None] if x.dim() == axes + 1 else x
    meta = TensorMeta.of(x)
    is_last = not x.is_contiguous() and meta.strides[1] == 1
    for name in ("filter", "strides", "left_pads", "dilations"):
        values = tuple(fields[name]) if isinstance(fields[name], Sequence) else (fields[name],)
        fields[name] = values * (axes // len(values))
    fields |= {"dtype": meta.type_name(), "layout": "NHWC" if is_last else "NCHW"}
    fields |= {"n": meta.shape[0], "c": meta.shape[1], "input": meta.shape[2:]}
    trains = needs_gradient(x)
    indexed = fields.pop("return_index", False) or (trains and fields["reduce_op"] == "max")
    forward = validated(PoolProblem, fields | {"return_index": indexed})
    return [forward, *([validated(PoolBackwardProblem, fields)] if trains else [])]


def _max_pool(
    axes: int,
    y: Any,
    input: Tensor,
    kernel_size: object,
    stride: object = None,
    padding: object = 0,
    dilation: object = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> list[Problem]:
    window = {"filter": kernel_size, "strides": stride or kernel_size, "left_pads": padding}
    options = {"ceil_mode": ceil_mode, "return_index": isinstance(y, tuple)}
    return _pooling(axes, input, reduce_op="max", dilations=dilation, **window, **options)


def _avg_pool(
    axes: int,
    y: Tensor,
    input: Tensor,
    kernel_size: object,
    stride: object = None,
    padding: object = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> list[Problem]:
    refuse_unless(divisor_override is None, "it has a divisor of its own")
    window = {"filter": kernel_size, "strides": stride or kernel_size, "left_pads": padding}
    options = {"ceil_mode": ceil_mode, "count_pads": count_include_pad}
    return _pooling(axes, input, reduce_op="average", dilations=1, **window, **options)


def _adaptive(
    pool: Callable[..., list[Problem]], axes: int, y: Any, input: Tensor, *_: object, **__: object
) -> list[Problem]:
    outputs = (y[0] if isinstance(y, tuple) else y).shape[-axes:]
    pairs = list(zip(input.shape[-axes:], outputs, strict=True))
    refuse_unless(all(out and size % out == 0 for size, out in pairs), "its windows are uneven")
    return pool(axes, y, input, [size // out for size, out in pairs])


def _readers() -> Iterator[tuple[str, Callable[..., list[Problem]]]]:
    yield "_int_mm", _int_mm
    yield "_scaled_mm", _scaled_mm
    yield "_grouped_mm", _grouped_mm
    for axes in (1, 2, 3):
        for name, pool in (("max", _max_pool), ("avg", _avg_pool)):
            for ending in ("", "_with_indices"):
                yield f"{name}_pool{axes}d{ending}", partial(pool, axes)
                yield f"adaptive_{name}_pool{axes}d{ending}", partial(_adaptive, pool, axes)


_READERS = dict(_readers())


def reader_of(function: Function) -> Callable[..., list[Problem]] | None:
    """A function that takes a call's result and its arguments, and gives its problems."""
    return _READERS.get(name_of(function))
