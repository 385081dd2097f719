"""Preshuffles weights, and decodes packed or preshuffled operands back into numbers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import numpy as np

from ckprof.registry.core.problem import Array, Problem
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import INT4
from ckprof.registry.hardware.packing import pack, unpack

if TYPE_CHECKING:
    from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem

# The k of each nibble in a column's four chunks. The nth words of the four chunks form one block of
# 32. Neighbouring k lie 16 bits apart, so one mask puts them in the halves of a register.
INT4_ORDER = np.arange(128).reshape(4, 4, 4, 2).transpose(1, 0, 3, 2).ravel()


def preshuffled(problem: Problem, given: Mapping[str, Array]) -> dict[str, Array]:
    """Preshuffle `b` and `b_scale`, given as the same problem without `preshuffle` takes them."""
    if not getattr(problem, "preshuffle", False):
        raise InputError("only a scaled_gemm problem with preshuffle takes shuffled weights")
    problem = cast("ScaledGemmProblem", problem)
    plain, shuffled = problem.changed(preshuffle=False).inputs, problem.inputs
    if ("b_scale" in given) != ("b_scale" in plain):
        raise InputError(f"the problem {'needs a' if 'b_scale' in plain else 'has no'} b_scale")
    for name, array in given.items():
        wanted = f"{plain[name].dtype} of shape {plain[name].shape}"
        if not isinstance(array, np.ndarray):
            raise InputError(
                f"{name} must be a NumPy array, {wanted}; found {type(array).__name__}"
            )
        if (array.dtype, array.shape) != (plain[name].dtype, plain[name].shape):
            raise InputError(f"{name} must be {wanted}; found {array.dtype} of shape {array.shape}")

    *batch, strips, chunks, strip, chunk = shuffled["b"].shape
    columns = np.zeros((*batch, strips * strip, chunks * chunk), given["b"].dtype)
    columns[..., : problem.n, : given["b"].shape[-2]] = given["b"].swapaxes(-1, -2)
    columns = _reordered(columns, INT4_ORDER) if problem.b_type == INT4 else columns
    arrays = {"b": columns.reshape(*batch, strips, strip, chunks, chunk).swapaxes(-2, -3)}
    return {name: np.array(array, order="C") for name, array in {**given, **arrays}.items()}


def numbers_of(problem: "ScaledGemmProblem", name: str, array: Array) -> Array:
    """Decode the problem's input A or B into its logical shape and type."""
    element = problem.element_of(name)
    if name == "b" and problem.preshuffle:
        *batch, strips, chunks, strip, chunk = array.shape
        lines = array.swapaxes(-2, -3).reshape(*batch, strips * strip, chunks * chunk)
        lines = _reordered(lines, np.argsort(INT4_ORDER)) if element == INT4 else lines
        lines = lines[..., : problem.n, :]
    else:
        lines = array if name == "a" else array.swapaxes(-1, -2)
    lines = unpack(lines, element).view(element.numpy) if element.bits < 8 else lines
    return lines[..., : problem.k] if name == "a" else lines[..., : problem.k].swapaxes(-1, -2)


def _reordered(lines: Array, order: Array) -> Array:
    panels = unpack(lines.reshape(-1, len(order) // 2), INT4)
    return pack(panels[:, order], INT4).reshape(lines.shape)
