"""Scaled GEMM against the nearest plain GEMM of the BLAS library, whose name says which it is.

Whatever is unshuffled, unpacked or scaled for it is prepared once, outside the timed span.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ckprof.profiler.torch.peers import gemm
from ckprof.profiler.torch.peers.base import Call, Library
from ckprof.registry.hardware.dtypes import BF16, FP16, INT4, DType
from ckprof.registry.ops.gemm.problem import GemmProblem
from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem
from ckprof.registry.ops.scaled_gemm.scales import Scales
from ckprof.registry.ops.scaled_gemm.storage import INT4_ORDER


def prepare(problem: ScaledGemmProblem, tensors: Mapping[str, Any]) -> Call:
    # The libraries have no product of two e5m2 matrices.
    in_fp8 = problem.dtype == problem.b_type and problem.dtype.name.startswith("fp8")
    dtype = problem.dtype if in_fp8 else FP16 if problem.output_type == FP16 else BF16
    operands = {name: _lines(problem, name, tensors[name]) for name in "ab"}
    for name, lines in operands.items():
        if not in_fp8:
            numbers = _numbers(lines, problem.element_of(name))
            scaled = scaled_lines(numbers, problem.scales.get(name), tensors)
            lines = scaled.to(getattr(torch, dtype.numpy_name))
        operands[name] = lines if name == "a" else lines.mT

    fields = {name: getattr(problem, name) for name in GemmProblem.model_fields}
    plain = GemmProblem.model_validate({**fields, "dtype": dtype, "c_dtype": problem.output_type})
    library, run, _ = gemm.prepare(plain, {**tensors, **operands})
    if not in_fp8:
        return Call(f"{library} in {dtype}, unpacked before", run)
    return Call(
        f"{library} in fp8" + ", without scales" * bool(problem.scales), run, not problem.scales
    )


def _lines(problem: ScaledGemmProblem, name: str, stored: Any) -> Any:
    """Rows of A or columns of B. A type under a byte gives its bit patterns."""
    element, is_shuffled = problem.element_of(name), name == "b" and problem.preshuffle
    lines = stored if name == "a" else stored.mT
    if is_shuffled:
        lines = stored.transpose(-2, -3).flatten(-2).flatten(-3, -2)[..., : problem.n, :]
    if element.bits < 8:
        count = element.whole_bytes
        groups = lines.unflatten(-1, (-1, count * element.bits // 8)).int()
        words = sum(byte << 8 * index for index, byte in enumerate(groups.unbind(-1)))
        codes = [(words >> index * element.bits) % 2**element.bits for index in range(count)]
        lines = torch.stack(codes, -1).flatten(-2)
    if is_shuffled and element == INT4:
        places = np.argsort(INT4_ORDER).tolist()
        lines = lines.unflatten(-1, (-1, len(places)))[..., places].flatten(-2)
    return lines[..., : problem.k]


def _numbers(lines: Any, element: DType) -> Any:
    if element.bits >= 8:
        return lines.float()
    values = np.arange(2**element.bits, dtype=np.uint8).view(element.numpy).astype(np.float32)
    return torch.from_numpy(values).to(lines.device)[lines]


def scaled_lines(lines: Any, scales: Scales | None, tensors: Mapping[str, Any]) -> Any:
    """Multiply rows of A or columns of B by their scales, if they have any."""
    if not scales:
        return lines
    factors = tensors[scales.name].float()
    factors = (
        factors.flatten(len(scales.batch_count), -2) if scales.name == "a_scale" else factors.mT
    )
    for axis, size in ((-2, scales.lines), (-1, scales.depth)):
        if size:
            blocks = torch.arange(lines.shape[axis], device=lines.device) // size
            factors = factors.index_select(axis, blocks)
    return lines * factors


PEERS = (Library("scaled_gemm", prepare),)
