"""Decodes scalar and vector ALU instructions, with their SDWA, DPP and op_sel modifiers."""

import re
from collections.abc import Callable, Mapping, Sequence

from ckprof.profiler.runtime.devices.interpreter.encoding import (
    File,
    Kind,
    Operand,
    Rest,
    Step,
    UnknownError,
    operation_named,
    operations,
)
from ckprof.profiler.runtime.devices.interpreter.operands import (
    integer,
    operand,
    part_of,
    size_of,
    words_of,
)

Modifiers = dict[str, str]
"""A decoder removes those that it models, so that any other one is refused."""

MODES = (0xC0, 0xF0)
"""The float modes that are modelled: round to nearest, and flush or keep fp32 subnormals."""

# The bits stand for less, equal, greater and unordered.
_CONDITIONS = {
    "f": 0, "lt": 1, "eq": 2, "le": 3, "gt": 4, "lg": 5, "ne": 5, "ge": 6, "o": 7, "t": 7,
    "u": 8, "nge": 9, "nlg": 10, "ngt": 11, "nle": 12, "neq": 13, "nlt": 14, "tru": 15,
}  # fmt: skip
_SDWA_PARTS = {
    "DWORD": (0, 0),
    **{f"WORD_{index}": (16 * index, 16) for index in range(2)},
    **{f"BYTE_{index}": (8 * index, 8) for index in range(4)},
}
_SDWA_RESTS = dict(zip(("UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"), Rest, strict=True))
# Other 16-bit instructions zero the half of the register that they do not write.
_KEEPS_OTHER_HALF = re.compile(
    r"v_(mad|fma|div_fixup|min3|max3|med3|fma_mixlo|fma_mixhi)_.16|v_(add|sub)_i16|v_cvt_pk_..8_f32"
)


def _within_row(lane: int, column: int) -> int:
    return lane - lane % 16 + column if 0 <= column < 16 else -1


# The lane that a lane reads, given the control's number, or -1 if there is none.
_DPP: Mapping[str, Callable[[int, int], int]] = {
    "quad_perm": lambda lane, n: lane - lane % 4 + (n >> lane % 4 * 2 & 3),
    "row_shl": lambda lane, n: _within_row(lane, lane % 16 + n),
    "row_shr": lambda lane, n: _within_row(lane, lane % 16 - n),
    "row_ror": lambda lane, n: _within_row(lane, (lane - n) % 16),
    "row_newbcast": _within_row,
    "row_mirror": lambda lane, n: lane ^ 15,
    "row_half_mirror": lambda lane, n: lane ^ 7,
    "row_bcast": lambda lane, n: lane - lane % (n + 1) - 1,
    "wave_shl": lambda lane, n: lane + 1 if lane < 63 else -1,
    "wave_shr": lambda lane, n: lane - 1,
    "wave_rol": lambda lane, n: (lane + 1) % 64,
    "wave_ror": lambda lane, n: (lane - 1) % 64,
}


def plain(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    """An instruction that is one row of the table of operations."""
    if "clamp" in modifiers and f"{name}+clamp" in operations():
        del modifiers["clamp"]
        operation = operation_named(f"{name}+clamp")
    else:
        operation = operation_named(name)
    is_scalar = name.startswith("s_")
    if re.fullmatch(r"s_\w+k_i32", name):
        texts = [texts[0], _signed_16(texts[1])]
    written = list(texts)
    results = ["scc" if is_scalar and it == "?" else written.pop(0) for it in operation.results]
    implied = {"?": "scc" if is_scalar else "vcc"}
    sources = [
        Operand(file=File.LANE)
        if letter == "L"
        else operand(written.pop(0) if written else implied.get(letter, results[0]), letter)
        for letter in operation.sources
    ]
    if written:
        raise UnknownError(f"the operand {written[0]}")
    targets = [operand(text) for text in ["off"] * (operation.results == "?") + results]
    if _KEEPS_OTHER_HALF.fullmatch(name):
        targets[0] = part_of(targets[0], 16 * ("mixhi" in name), 16)._replace(rest=Rest.PRESERVED)
    step = Step(
        Kind.SCALAR_ALU if is_scalar else Kind.VECTOR_ALU,
        tuple(targets),
        tuple(sources),
        operation.function,
    )
    if "clamp" in modifiers and operation.results in "efd":
        del modifiers["clamp"]
        step = step._replace(clamped_bytes=size_of(operation.results))
    return [_with_dpp(_with_sdwa(_with_op_sel(step, modifiers), modifiers), modifiers)]


def _signed_16(text: str) -> str:
    return str((integer(text) + 2**15) % 2**16 - 2**15)


def _bits(modifiers: Modifiers, name: str, default: int = 0) -> list[int]:
    """A modifier such as `op_sel:[0,1]`, filled up to one bit for every operand."""
    return [*map(int, re.findall(r"\d", modifiers.pop(name, ""))), *[default] * 4][:4]


def _with_op_sel(step: Step, modifiers: Modifiers) -> Step:
    """A bit for each source, and then for the destination, chooses its upper half."""
    if "op_sel" not in modifiers:
        return step
    upper = _bits(modifiers, "op_sel")
    sources = [
        part_of(it, 16, 16) if bit else it for it, bit in zip(step.sources, upper, strict=False)
    ]
    result = step.results[0]
    if any(upper[len(sources) :]):
        result = part_of(result, 16, 16)._replace(rest=Rest.PRESERVED)
    return step._replace(results=(result,), sources=tuple(sources))


def _with_sdwa(step: Step, modifiers: Modifiers) -> Step:
    sources, results = list(step.sources), list(step.results)
    for index, source in enumerate(sources):
        if part := modifiers.pop(f"src{index}_sel", None):
            sources[index] = part_of(source, *_SDWA_PARTS[part])
    if part := modifiers.pop("dst_sel", None):
        rest = _SDWA_RESTS[modifiers.pop("dst_unused", "UNUSED_PRESERVE")]
        results[0] = part_of(results[0], *_SDWA_PARTS[part])._replace(rest=rest)
    return step._replace(results=tuple(results), sources=tuple(sources))


def _with_dpp(step: Step, modifiers: Modifiers) -> Step:
    control = next((name for name in modifiers if name in _DPP), None)
    if control is None:
        return step
    # Only quad_perm has several numbers, of two bits each.
    numbers = map(int, re.findall(r"\d+", modifiers.pop(control)))
    number = sum(each << 2 * place for place, each in enumerate(numbers))
    rows, banks = (integer(modifiers.pop(name, "15")) for name in ("row_mask", "bank_mask"))
    enabled = (lane for lane in range(64) if rows >> lane // 16 & banks >> lane % 16 // 4 & 1)
    return step._replace(
        has_dpp=True,
        zeroes_missing_lanes=modifiers.pop("bound_ctrl", None) is not None,
        enabled_lanes=sum(1 << lane for lane in enabled),
        source_lanes=tuple(_DPP[control](lane, number) for lane in range(64)),
    )


def comparison(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    unit, form, condition, dtype = name.split("_")
    if form == "cmpk" and dtype == "i32":
        texts = [texts[0], _signed_16(texts[1])]
    if unit == "s":
        texts = ["scc", *texts]
    if condition == "class":
        [step] = plain(f"cmp_class_{dtype}", texts, modifiers)
    elif condition in _CONDITIONS:
        [step] = plain(f"cmp_{dtype}", [*texts, str(_CONDITIONS[condition])], modifiers)
    else:
        raise UnknownError
    if unit == "s":
        return [step._replace(kind=Kind.SCALAR_ALU)]
    return [step, step._replace(results=(step.results[0], operand("exec")))][: 1 + (form == "cmpx")]


def save_exec(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    saved, mask = texts
    return [
        *plain("s_mov_b64", [saved, "exec"], modifiers),
        *plain(name.replace("_saveexec", ""), ["exec", mask, "exec"], modifiers),
    ]


def set_mode(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    """Compilers change the mode around a division, if fp32 subnormals are flushed elsewhere."""
    if not (field := re.fullmatch(r"hwreg\(HW_REG_MODE, *(\d+), *(\d+)\)", texts[0])):
        raise UnknownError(f"the operand {texts[0]}")
    mask, bits = 2 ** int(field[2]) - 1 << int(field[1]), integer(texts[1]) << int(field[1])
    if any(mode & ~mask | bits & mask not in MODES for mode in MODES):
        raise UnknownError(f"the mode {bits & mask:#x}")
    [step] = plain("v_bfi_b32", ["mode", str(mask), str(bits), "mode"], modifiers)
    return [step._replace(kind=Kind.SCALAR_ALU)]


def swap(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    return [*plain("v_mov_b32", texts, modifiers), *plain("v_mov_b32", texts[::-1], modifiers)]


def packed(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    """op_sel says which half of each source the low result reads, and op_sel_hi the high one."""
    is_wide = name.endswith("32")
    chosen = _bits(modifiers, "op_sel"), _bits(modifiers, "op_sel_hi", default=1)
    negated = _bits(modifiers, "neg_lo"), _bits(modifiers, "neg_hi")

    def half_of(whole: Operand, upper: int, negate: int = 0) -> Operand:
        half = words_of(whole, upper, 1) if is_wide else part_of(whole, 16 * upper, 16)
        return half._replace(flipped=negate << (31 if is_wide else 15))

    if name == "v_pk_mov_b32":
        result, *sources = map(operand, texts)
        move = Step(Kind.VECTOR_ALU, function=operation_named("v_mov_b32").function)
        return [
            move._replace(results=(half_of(result, half),), sources=(half_of(source, upper),))
            for half, (source, upper) in enumerate(zip(sources, chosen[0], strict=False))
        ]
    [step] = plain(name.replace("_pk", ""), texts, modifiers)
    return [
        step._replace(
            results=(half_of(step.results[0], half)._replace(rest=Rest.PRESERVED),),
            sources=tuple(map(half_of, step.sources, chosen[half], negated[half])),
        )
        for half in range(2)
    ]


def mixed(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    """In v_fma_mix, op_sel_hi says which sources are fp16, and op_sel which half holds them."""
    upper, is_fp16 = _bits(modifiers, "op_sel"), _bits(modifiers, "op_sel_hi")
    [step] = plain(name, texts, modifiers)
    sources = [
        part_of(operand(text, "e"), 16 * upper[index], 16)._replace(widens=True)
        if is_fp16[index]
        else step.sources[index]
        for index, text in enumerate(texts[1:])
    ]
    return [step._replace(sources=tuple(sources))]


def unpack_bytes(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    """v_cvt_pk_f32_fp8 converts both bytes of one half of its source."""
    first = 2 * (modifiers.pop("src0_sel", "") == "WORD_1")
    [step] = plain(name.replace("_pk", ""), texts, modifiers)
    return [
        step._replace(
            results=(words_of(step.results[0], half, 1),),
            sources=(part_of(step.sources[0], 8 * (first + half), 8),),
        )
        for half in range(2)
    ]


def lane_move(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    result, *sources = map(operand, texts)
    return [Step(Kind.WRITE_LANE if "write" in name else Kind.READ_LANE, (result,), tuple(sources))]
