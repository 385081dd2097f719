"""Random expressions, compiled by clang and interpreted, against NumPy.

The compiler chooses the instructions and their modifiers, so it is a second reading of the ISA.
"""

import operator
import random
from dataclasses import dataclass

import numpy as np
import pytest

from tests.judging import sample
from tests.profiler.runtime.interpreter.support import call, compiled

C_TYPES = {
    "int8": "signed char", "uint8": "unsigned char", "int16": "short", "uint16": "unsigned short",
    "int32": "int", "uint32": "unsigned", "int64": "long", "uint64": "unsigned long",
    "float16": "_Float16", "float32": "float", "float64": "double",
}  # fmt: skip
ROWS, INPUTS, EXPRESSIONS = 64, 4, 44
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
RELATIONS = {
    "<": operator.lt, "<=": operator.le, "==": operator.eq,
    "!=": operator.ne, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
ROUNDINGS = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint, "abs": np.abs}


@dataclass
class Term:
    """C++ text whose type is a vector of two elements, and its value in each row."""

    text: str
    values: np.ndarray


def inputs_of(dtype, rng):
    """Any bits at all, small numbers and the type's edges, in equal parts."""
    shape = (INPUTS, ROWS, 2)
    anything = np.frombuffer(rng.bytes(dtype.itemsize * np.prod(shape)), dtype).reshape(shape)
    if dtype.kind == "f":
        limits, small = np.finfo(dtype), rng.normal(0, 9, shape)
        edges = [0, 1, -1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
        anything = np.where(np.isnan(anything), 3, anything)
    else:
        small, edges = (
            rng.integers(-40, 40, shape),
            [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max],
        )
    choices = [anything, small.astype(dtype), rng.choice(np.array(edges, dtype), shape)]
    return np.choose(rng.integers(0, 3, shape), choices)


def fused(a, b, c):
    """a * b + c in fp64, rounded to odd, so that rounding it again gives a single rounding."""
    product, c = a.astype(float) * b, c.astype(float)
    total = product + c
    lost = (product - (total - (total - product))) + (c - (total - product))
    is_moved = (abs(lost) > 0) & (total.view(np.int64) % 2 == 0)
    return np.where(is_moved, np.nextafter(total, lost * np.inf), total)


class Writer:
    def __init__(self, seed):
        self.choose = random.Random(seed).choice
        rng = np.random.default_rng(seed)
        self.inputs = {name: inputs_of(np.dtype(name), rng) for name in C_TYPES}

    def term(self, name, depth):
        if depth == 0:
            return self.leaf(name)
        own = [self.floating] * 3 if "float" in name else [self.integral] * 3
        return self.choose([self.arithmetic, self.selection, self.conversion, *own])(
            name, depth - 1
        )

    def leaf(self, name):
        index, how = self.choose(range(INPUTS)), self.choose(["xy", "xy", "yx", "xx", "number"])
        if how == "number":
            numbers = (
                [0.5, 1, -4, 3.25, 100] if "float" in name else [1, 3, 8, 16, 24, 100, -1, 255]
            )
            return self.number(name, self.choose(numbers))
        values = self.inputs[name][index][:, ["xy".index(letter) for letter in how]]
        return Term(f"in_{name}[{index * ROWS} + row].{how}", values)

    def number(self, name, value):
        values = np.full((ROWS, 2), np.array(value).astype(name))
        return Term(f"{name}(({C_TYPES[name]}){value})", values)

    def binary(self, table, a, b):
        sign = self.choose(list(table))
        return Term(f"({a.text} {sign} {b.text})", table[sign](a.values, b.values))

    def builtin(self, name, function, *terms):
        text = f"__builtin_elementwise_{name}({', '.join(term.text for term in terms)})"
        return Term(text, function(*(term.values for term in terms)).astype(terms[0].values.dtype))

    def arithmetic(self, name, depth):
        return self.binary(ARITHMETIC, self.term(name, depth), self.term(name, depth))

    def selection(self, name, depth):
        condition = self.binary(RELATIONS, self.term(name, depth), self.leaf(name))
        a, b = self.term(name, depth), self.leaf(name)
        text = f"pick<{name}>({condition.text}, {a.text}, {b.text})"
        return Term(text, np.where(condition.values, a.values, b.values))

    def conversion(self, name, depth):
        source = self.choose(list(C_TYPES))
        a = self.term(source, depth)
        if "float" in source and "int" in name:
            a = self.clamped(a, source, 0 if "uint" in name else -100, 100)
        return Term(f"__builtin_convertvector({a.text}, {name})", a.values.astype(name))

    def clamped(self, a, name, low, high):
        a = self.builtin("maxnum", np.fmax, a, self.number(name, low))
        return self.builtin("minnum", np.fmin, a, self.number(name, high))

    def integral(self, name, depth):
        a, b = self.term(name, depth), self.term(name, depth)
        limits = np.iinfo(name)

        def masked(mask):
            return self.binary({"&": operator.and_}, b, self.number(name, mask))

        def saturating(function):
            return lambda x, y: function(x.astype(object), y.astype(object)).clip(
                limits.min, limits.max
            )

        match self.choose(
            ["bits", "bits", "shift", "shift", "divide", "builtin", "builtin", "not"]
        ):
            case "bits":
                return self.binary(BITWISE, a, b)
            case "shift":
                shifts = {"<<": operator.lshift, ">>": operator.rshift}
                return self.binary(shifts, a, masked(limits.bits - 1))
            case "divide":
                odd = self.binary(
                    {"|": operator.or_}, masked(limits.max >> 1), self.number(name, 1)
                )
                return self.binary(
                    {"/": lambda x, y: (x - np.fmod(x, y)) // y, "%": np.fmod}, a, odd
                )
            case "builtin":
                functions = {
                    "min": np.minimum, "max": np.maximum,
                    "add_sat": saturating(operator.add), "sub_sat": saturating(operator.sub),
                }  # fmt: skip
                return self.builtin(*self.choose(list(functions.items())), a, b)
        return Term(f"(~{a.text})", ~a.values)

    def floating(self, name, depth):
        a, b = self.term(name, depth), self.term(name, depth)
        match self.choose(["divide", "fma", "round", "negate", "root", "clamp"]):
            case "divide":
                return self.binary({"/": operator.truediv}, a, b)
            case "fma" if name != "float64":  # NumPy has nothing wider to compute that one in.
                return self.builtin("fma", fused, a, b, self.leaf(name))
            case "round":
                return self.builtin(*self.choose(list(ROUNDINGS.items())), a)
            case "root":
                return self.builtin("sqrt", np.sqrt, a)
            case "clamp":
                return self.clamped(a, name, self.choose([0.25, -4]), 1)
        return Term(f"(-{a.text})", -a.values)


@pytest.mark.parametrize("seed", sample(list(range(24)), 2))
@pytest.mark.parametrize("unit", ["vector", "scalar"])
def test_compiled_expressions_equal_numpys(unit, seed):
    """With one block for each row the values are uniform, so they go to the scalar unit."""
    with np.errstate(all="ignore"):
        writer = Writer(seed + 1000 * (unit == "scalar"))
        names = [*C_TYPES] * (EXPRESSIONS // len(C_TYPES))
        terms = [writer.term(name, 1 + index % 3) for index, name in enumerate(names)]
    parameters = [f"const {name}* __restrict in_{name}" for name in C_TYPES]
    parameters += [f"{name}* __restrict out{index}" for index, name in enumerate(names)]
    source = "\n".join(
        [
            *(
                f"using {name} = {c} __attribute__((ext_vector_type(2)));"
                for name, c in C_TYPES.items()
            ),
            "template <class T> constexpr T pick(auto c, T a, T b) { return c ? a : b; }",
            f"KERNEL({', '.join(parameters)}) {{",
            f"int row = __builtin_amdgcn_work{'item' if unit == 'vector' else 'group'}_id_x();",
            *(f"out{index}[row] = {term.text};" for index, term in enumerate(terms)),
            "}",
        ]
    )
    outputs = [np.zeros_like(term.values, order="C") for term in terms]
    shape = {} if unit == "vector" else {"grid": (ROWS, 1, 1), "block": (1, 1, 1)}
    kernel = compiled(source, "-fwrapv", "-ffp-contract=off")
    call(kernel, *writer.inputs.values(), *outputs, **shape)
    for term, output in zip(terms, outputs, strict=True):
        np.testing.assert_array_equal(output, term.values, term.text)


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_division_is_exact_over_the_whole_range(name):
    rng = np.random.default_rng(0)
    a, b = np.frombuffer(rng.bytes(2**17 * np.dtype(name).itemsize), name).reshape(2, -1)
    source = f"""
      using T = {C_TYPES[name]};
      KERNEL(T* a, T* b, T* c) {{
        int i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
        c[i] = a[i] / b[i];
      }}"""
    call(compiled(source), a, b, c := np.zeros_like(a), grid=(len(a) // 64, 1, 1))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(c, a / b)
