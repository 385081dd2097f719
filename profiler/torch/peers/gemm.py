"""GEMM by the vendor's BLAS library. An epilogue is PyTorch's separate calls."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from ckprof.profiler.torch.peers.base import Call, Library
from ckprof.profiler.torch.peers.blas import blas_library
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import INT32, TF32
from ckprof.registry.ops.gemm.problem import GemmProblem, Products

# These work in place, which spares PyTorch an allocation and keeps the result in the cache.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": lambda x, y: x if y is None else x.add_(y),
    "multiply": torch.Tensor.mul_,
    "scale": lambda factor, x: x.mul_(factor),
    "relu": torch.relu_,
    "silu": torch.ops.aten.silu_,
    "fastgelu": lambda x: torch.ops.aten.gelu_(x, approximate="tanh"),
}


def prepare(problem: Products, tensors: Mapping[str, Any]) -> Call:
    refuse_unless(len(set(problem.factor_types)) == 1, "PyTorch has no GEMM of two types")
    torch.backends.cuda.matmul.allow_tf32 = problem.dtype == TF32
    products = [
        _product(
            member, {name: tensors[problem.name_of(name, index)] for name in (*member.inputs, "c")}
        )
        for index, member in enumerate(problem.members)
        if member.matrix("c").size
    ]

    def run() -> dict[str, Any]:
        for product in products:
            product()
        return {name: tensors[name] for name in problem.outputs}

    with_bias = _starts_with_addmm(problem) and any(
        member.stride("d0") == 0 for member in problem.members
    )
    library = blas_library(problem.dtype, with_bias=with_bias)
    is_one_call = _starts_with_addmm(problem) and problem.fusion.name in ("add", "bilinear")
    if problem.fused and not is_one_call:
        library += " and PyTorch's calls"
    return Call(library + ", in a loop" * (len(products) > 1), run)


def _starts_with_addmm(problem: Products) -> bool:
    """BLAS itself computes alpha * sum + beta * d0, but PyTorch offers that only for one matrix."""
    batched = isinstance(problem, GemmProblem) and problem.batch_count
    adds = "sum + d0" in problem.fusion.expression or problem.fusion.name == "bilinear"
    return adds and problem.dtype.bits > 8 and not batched


def _product(problem: GemmProblem, tensors: Mapping[str, Any]) -> Callable[[], Any]:
    a, b, c = (tensors[name] for name in "abc")
    first, values = _multiply(problem, a, b, c), {**tensors, **problem.fused.scalars}
    if _starts_with_addmm(problem):
        # PyTorch fuses a bias only if it is given as a vector.
        addend = tensors["d0"][0] if problem.stride("d0") == 0 else tensors["d0"]
        first = partial(torch.addmm, addend, a, b, alpha=problem.alpha, beta=problem.beta, out=c)
        if problem.fusion.name == "bilinear":
            return first
        values["d0"] = None
    refuse_unless(problem.fusion.name != "bilinear", "PyTorch has no such call")
    return lambda: problem.fusion.fold({**values, "sum": first()}, _FUNCTIONS)


def _multiply(problem: GemmProblem, a: Any, b: Any, c: Any) -> Callable[[], Any]:
    dtype, output = problem.dtype, problem.output_type
    if dtype.bits > 8:
        refuse_unless(output.numpy == dtype.numpy, "PyTorch gives the type of its inputs")
        return lambda: torch.matmul(a, b, out=c)
    refuse_unless(not problem.batch_count, f"PyTorch has no batched GEMM in {dtype}")
    if dtype.is_integer:
        refuse_unless(output == INT32, "PyTorch multiplies int8 only into int32")
        return lambda: torch._int_mm(a, b, out=c)
    one = torch.ones((), device=c.device)
    return lambda: torch._scaled_mm(a, b, one, one, out_dtype=c.dtype, out=c)


PEERS = (Library("gemm", prepare), Library("grouped_gemm", prepare))
