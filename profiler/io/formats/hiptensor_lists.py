"""What hipTensor's YAML files share, and those of its permutation and reduction tests."""

import re
from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any, get_args

from ckprof.profiler.io.formats.base import NotBuiltError, Request
from ckprof.profiler.io.formats.sized import factor
from ckprof.registry.catalog.families_yaml import Block
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.ops.permute import PermuteProblem
from ckprof.registry.ops.reduce import ReduceProblem
from ckprof.registry.parts.unary import Unary
from ckprof.registry.reading import quoted, unknown, validated

MOST_COMBINATIONS = 100_000
TYPES_KEY = "Tensor Data Types"

# These keys configure hipTensor, and do not change the problems.
_SETTINGS = ("Log Level", "Algorithm Types", "Worksize Prefs", "Memory Layouts")
_TYPE = re.compile(r"HIP(?:TENSOR)?_(?:([RC])_|COMPUTE_(?:DESC_)?(C?))(16F|16BF|32F|64F)")
_PRECISIONS = {"16F": "fp16", "16BF": "bf16", "32F": "fp32", "64F": "fp64"}
_REDUCTIONS = {"add": "sum", "mul": "product", "min": "min", "max": "max"}


def require_keys(document: Block, lists: Sequence[str]) -> None:
    for key in document:
        if key not in (*lists, *_SETTINGS):
            raise InputError(unknown("key", key, (*lists, *_SETTINGS)))


def require_few(counts: Sequence[int]) -> None:
    if prod(counts) > MOST_COMBINATIONS:
        raise InputError(f"its lists make more than {MOST_COMBINATIONS} combinations")


def type_of(word: object) -> str:
    if not (match := _TYPE.fullmatch(str(word))):
        raise InputError(f"unknown data type {quoted(word)}; expected one like HIP_R_32F")
    return "c" * ("C" in match.groups()) + _PRECISIONS[match[3]]


def permutations_in(document: Block) -> list[Request]:
    defaults = {"Permuted Dims": None, "Operators": [["HIPTENSOR_OP_IDENTITY"] * 2]}
    return _combinations(document, defaults, _permutation)


def reductions_in(document: Block) -> list[Request]:
    defaults = {"Output Dims": None, "Operators": None, "Betas": [0]}
    return _combinations(document, defaults, _reduction)


def _combinations(
    document: Block, defaults: dict[str, Any], make: Callable[..., Problem]
) -> list[Request]:
    """Every combination of the lists. The keys whose default is None must be given."""
    defaults = {TYPES_KEY: None, "Lengths": None, "Alphas": [1], **defaults}
    require_keys(document, list(defaults))
    if "ROW_MAJOR" in str(document.get("Memory Layouts")):
        raise NotBuiltError("hipTensor's row-major setting", "give the problem as named options")
    lists = [document.get(key) or default for key, default in defaults.items()]
    for key, values in zip(defaults, lists, strict=True):
        if not isinstance(values, list):
            raise InputError(f"{key} must be a list" if key in document else f"missing {key}")
    require_few(list(map(len, lists)))
    problems = (make(_shared(*values[:3]), *values[3:]) for values in product(*lists))
    return [Request(problem, problem.op) for problem in dict.fromkeys(problems)]


def _shared(types: object, lengths: object, alpha: object) -> dict[str, Any]:
    """In hipTensor the first mode is contiguous, so the axes are listed in reverse."""
    if not isinstance(types, list) or len(types) != 2:
        raise InputError(f"{TYPES_KEY} needs two in each row: the data type and the compute type")
    dtype, compute = map(type_of, types)
    return {
        "dtype": dtype,
        "compute_type": "fp64" if compute == "fp64" else "native",
        "lengths": _integers("Lengths", lengths)[::-1],
        "alpha": factor("Alphas", str(alpha)),
    }


def _integers(key: str, row: object) -> tuple[int, ...]:
    if not (isinstance(row, list) and all(type(each) is int for each in row)):
        raise InputError(f"{key} holds {quoted(row)}; expected a list of integers")
    return tuple(row)


def _axes(key: str, modes: object, rank: int) -> tuple[int, ...]:
    listed = _integers(key, modes)
    if len(set(listed)) < len(listed) or not set(listed) <= set(range(rank)):
        raise InputError(f"{key} holds {list(listed)}, but Lengths has the modes 0 to {rank - 1}")
    return tuple(rank - 1 - mode for mode in reversed(listed))


def _operator(word: object, known: Sequence[str]) -> str:
    if not (match := re.fullmatch("HIPTENSOR_OP_([A-Z0-9_]+)", str(word))):
        raise InputError(f"unknown operator {quoted(word)}; expected one like HIPTENSOR_OP_SQRT")
    if match[1].lower() not in known:
        raise NotBuiltError(f"{word} in this place")
    return match[1].lower()


def _permutation(fields: dict[str, Any], modes: object, operators: object) -> Problem:
    if not isinstance(operators, list) or len(operators) != 2:
        raise InputError("Operators needs two in each row: those of A and B")
    first, last = (_operator(word, get_args(Unary)) for word in operators)
    order = _axes("Permuted Dims", modes, len(fields["lengths"]))
    return validated(PermuteProblem, fields | {"order": order, "unary": first, "post_unary": last})


def _reduction(fields: dict[str, Any], modes: object, operator: object, beta: object) -> Problem:
    """Newer files list three operators: those of A, of C and of the reduction."""
    is_triple = isinstance(operator, list) and len(operator) == 3
    words: Any = operator if is_triple else ["HIPTENSOR_OP_IDENTITY"] * 2 + [operator]
    _operator(words[1], ["identity"])
    rank = len(fields["lengths"])
    order = _axes("Output Dims", modes, rank)
    own = {
        "order": order,
        "axes": tuple(axis for axis in range(rank) if axis not in order),
        "unary": _operator(words[0], get_args(Unary)),
        "reduce_op": _REDUCTIONS[_operator(words[2], list(_REDUCTIONS))],
        "beta": factor("Betas", str(beta)),
    }
    return validated(ReduceProblem, fields | own)
