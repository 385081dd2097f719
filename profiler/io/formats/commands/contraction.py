"""Contractions as einsum expressions, as complex GEMMs and as ckProfiler's two operations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ckprof.profiler.io.formats.base import Command, Request, integer
from ckprof.profiler.io.formats.ckprofiler import (
    CONTROLS,
    CONTROLS_USAGE,
    Positionals,
    numbered,
    usual_lines,
)
from ckprof.profiler.io.formats.named import options_in
from ckprof.registry.core.problem import packed_strides
from ckprof.registry.errors import InputError
from ckprof.registry.ops.contraction.layouts import GEMM_LAYOUTS
from ckprof.registry.ops.contraction.problem import ContractionProblem
from ckprof.registry.ops.gemm.problem import LAYOUT_LETTERS
from ckprof.registry.reading import unknown, validated

# CK numbers the types of contractions differently from those of GEMMs.
_TYPES = {0: "fp32", 1: "fp64", 2: "fp16", 3: "bf16"}
_LAYOUTS = dict(enumerate(GEMM_LAYOUTS))
_RANKS = {2: 2, 6: 6}
_LETTERS = {"M": "abcdef", "N": "ghijkl", "K": "mnopqr"}
_COMPLEX = {"fp32": "cfp32", "fp64": "cfp64", "cfp32": "cfp32", "cfp64": "cfp64"}
_CGEMM_SIZES = {"m": "3840", "n": "4096", "k": "4096"}


def _expression_options(words: Sequence[str]) -> Sequence[str]:
    """Rewrite `mk,kn->mn m=2 n=3 k=4` as options. Extents may also follow other options."""
    if not words or not re.match(r"(?!--)[^0-9]*,", words[0]):
        return words
    expression = list(takewhile(lambda word: not word.startswith("--") and "=" not in word, words))
    if expression[-1].endswith("-"):
        raise InputError("the expression ends at its arrow; in a shell, put it in quotes")
    rest = words[len(expression) :]
    leading = list(takewhile(lambda word: not word.startswith("--"), rest))
    options = rest[len(leading) :]
    if any(word.startswith("--extents") for word in options) and not leading:
        return ["--einsum", *expression, *options]
    extents = [*leading, *(word for word in options if re.match("[A-Za-z]=", word))]
    if not extents:
        raise InputError("give the extent of each mode after the expression, such as m=64")
    others = (word for word in options if word not in extents)
    return ["--einsum", *expression, "--extents", *extents, *others]


def _cgemm_options(words: Sequence[str]) -> Sequence[str]:
    """Rewrite a complex GEMM as a contraction. Here fp32 and fp64 name the type of each part."""
    if words and not words[0].startswith("--"):
        return words
    names = [*_CGEMM_SIZES, "dtype", "layout", "alpha", "beta", "split_k"]
    given = {name: " ".join(parts) for name, parts in options_in(words, names).items()}
    if (missing := _CGEMM_SIZES.keys() - given.keys()) and missing != _CGEMM_SIZES.keys():
        raise InputError("missing " + ", ".join(f"--{name}" for name in sorted(missing)))
    m, n, k = (integer(f"--{name}", given.pop(name, size)) for name, size in _CGEMM_SIZES.items())
    if min(m, n, k) < 1:
        raise InputError("--m, --n and --k must be at least 1")
    dtype, layout = given.pop("dtype", "cfp32"), given.pop("layout", "mk_nk")
    if dtype not in _COMPLEX:
        raise InputError(unknown("data type", dtype, _COMPLEX))
    if (layout := LAYOUT_LETTERS.get(layout, layout)) not in GEMM_LAYOUTS.values():
        raise InputError(unknown("layout", layout, GEMM_LAYOUTS.values()))
    given |= {
        "einsum": "mk,kn->mn",
        "extents": f"m={m} n={n} k={k}",
        "dtype": _COMPLEX[dtype],
        "strides_a": f"{k},1" if layout.startswith("mk") else f"1,{m}",
        "strides_b": f"1,{k}" if layout.endswith("nk") else f"{n},1",
    }
    return [f"--{name}={value}" for name, value in given.items()]


def _read_named_only(words: Sequence[str]) -> Request:
    raise InputError(
        'expected an expression and extents, such as contraction "mk,kn->mn" m=64 n=64 k=64, '
        "or for cgemm --m 64 --n 64 --k 64"
    )


def _read_type(words: Sequence[str]) -> str:
    return str(Positionals(words).choice("dtype", _TYPES))


def _operand_strides(outer: Sequence[int], k: Sequence[int], along_k: bool) -> tuple[int, ...]:
    """Return packed strides for an operand that lists its M or N modes first."""
    if along_k:
        return packed_strides((*outer, *k))
    strides = packed_strides((*k, *outer))
    return (*strides[len(k) :], *strides[: len(k)])


@dataclass(frozen=True)
class _Positional:
    name: str
    scalars: tuple[str, ...]
    strided: str
    """The tensors whose strides may follow, in the order in which CK's parser reads them."""

    @property
    def usage(self) -> str:
        lines = (
            f"dtype compute ndim layout {' '.join(CONTROLS)}",
            f"  {' '.join(self.scalars)} M[ndim] N[ndim] K[ndim] [strides]",
            f"dtype     {numbered(_TYPES)}",
            "compute   the same numbers",
            "ndim      2 or 6",
            f"layout    {numbered(_LAYOUTS)}",
            CONTROLS_USAGE,
            f"strides   2 * ndim for each of {', '.join(self.strided.upper())}",
        )
        return "\n".join(lines)

    def read(self, words: Sequence[str]) -> Request:
        arguments = Positionals(words)
        fields: dict[str, Any] = {
            "dtype": arguments.choice("dtype", _TYPES),
            "compute_type": arguments.choice("compute", _TYPES),
        }
        rank, layout = arguments.choice("ndim", _RANKS), arguments.choice("layout", _LAYOUTS)
        fewest = 4 + len(CONTROLS) + len(self.scalars) + 3 * rank
        if len(words) not in (fewest, most := fewest + 2 * rank * len(self.strided)):
            raise InputError(
                f"with ndim {rank}, {self.name} takes {fewest} or {most} arguments, "
                f"found {len(words)}"
            )
        controls = arguments.controls()
        fields |= {name: arguments.word(name) for name in self.scalars}
        lengths = {group: [arguments.number(group) for _ in range(rank)] for group in _LETTERS}
        for group, extents in lengths.items():
            if min(extents) < 1:
                raise InputError(f"{arguments.label(group)} must be at least 1")
        m, n, k = (letters[:rank] for letters in _LETTERS.values())
        fields["einsum"] = f"{m}{k},{n}{k}->{m}{n}"
        fields["extents"] = dict(
            zip(m + n + k, [x for it in lengths.values() for x in it], strict=True)
        )
        fields["strides_a"] = _operand_strides(lengths["M"], lengths["K"], layout[0] == "k")
        fields["strides_b"] = _operand_strides(lengths["N"], lengths["K"], layout[1] == "k")
        labels = {name: arguments.label(name) for name in self.scalars}
        for field in (f"strides_{name}" for name in self.strided * (arguments.left > 0)):
            fields[field] = tuple(arguments.number(field) for _ in range(2 * rank))
            labels[field] = arguments.label(field)
        problem = validated(ContractionProblem, fields, lambda key: labels.get(key, key))
        return Request(problem, self.name, 1, **controls)


_SCALE = _Positional("contraction_scale", ("alpha",), "abe")
_BILINEAR = _Positional("contraction_bilinear", ("alpha", "beta"), "abed")
_EXPRESSION_USAGE = 'EXPRESSION EXTENTS [options], such as "mk,kn->mn" m=64 n=64 k=64 --dtype fp32'
_CGEMM_USAGE = "takes named options only: --m --n --k --dtype --layout --alpha --beta"

COMMANDS = (
    Command(
        "contraction",
        _EXPRESSION_USAGE,
        _read_named_only,
        _read_type,
        usual_lines,
        _expression_options,
    ),
    Command("cgemm", _CGEMM_USAGE, _read_named_only, _read_type, usual_lines, _cgemm_options),
    *(
        Command(form.name, form.usage, form.read, _read_type, usual_lines, _expression_options)
        for form in (_SCALE, _BILINEAR)
    ),
)
