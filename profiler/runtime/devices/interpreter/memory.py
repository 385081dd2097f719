"""Decodes the instructions that access memory, and those that exchange lanes through LDS."""

import re
from collections.abc import Sequence

from ckprof.profiler.runtime.devices.interpreter.alu import Modifiers
from ckprof.profiler.runtime.devices.interpreter.encoding import (
    NONE,
    Action,
    Kind,
    Operand,
    Rest,
    Step,
    UnknownError,
    operation_named,
)
from ckprof.profiler.runtime.devices.interpreter.operands import (
    integer,
    operand,
    part_of,
    words_of,
)

_BYTES = {
    **dict.fromkeys(("byte", "ubyte", "sbyte", "b8", "u8", "i8"), 1),
    **dict.fromkeys(("short", "ushort", "sshort", "b16", "u16", "i16"), 2),
    **{f"b{32 * words}": 4 * words for words in (1, 2, 3, 4)},
    **{f"dwordx{words}": 4 * words for words in (2, 3, 4, 8, 16)},
    "dword": 4,
}
_SIGNED = ("sbyte", "sshort", "i8", "i16")
_CACHE_POLICIES = ("sc0", "sc1", "nt", "glc", "slc")
# The row of the table of operations that each atomic applies. LDS has its own names for them.
_ATOMICS = {
    name: operation
    for operation, names in {
        "v_add_u32": "add add_u32", "v_sub_u32": "sub sub_u32", "add_64": "add_x2 add_u64",
        "v_min_i32": "smin min_i32", "v_min_u32": "umin min_u32",
        "v_max_i32": "smax max_i32", "v_max_u32": "umax max_u32",
        "v_and_b32": "and and_b32", "v_or_b32": "or or_b32", "v_xor_b32": "xor xor_b32",
        "inc_32": "inc inc_u32", "dec_32": "dec dec_u32",
        "swap_32": "swap wrxchg_b32", "swap_64": "swap_x2 wrxchg_b64",
        "cmpswap_32": "cmpswap cmpst_b32", "cmpswap_64": "cmpswap_x2 cmpst_b64",
        "v_add_f32": "add_f32", "v_min_f32": "min_f32", "v_max_f32": "max_f32",
        "v_add_f64": "add_f64", "v_min_f64": "min_f64", "v_max_f64": "max_f64",
        "pk_add_f16": "pk_add_f16", "pk_add_bf16": "pk_add_bf16",
    }.items()
    for name in names.split()
}  # fmt: skip


def _transfer(kind: Kind, action: Action, form: str, data: Operand) -> Step:
    """A load into `data` or a store from it. `form` is the end of the mnemonic, as in `sbyte`."""
    width, d16, upper = form.partition("_d16")
    if width not in _BYTES or (d16 and width in _SIGNED):
        raise UnknownError
    step = Step(kind, action=action, size_bytes=_BYTES[width])
    shift = 16 * bool(upper)
    if action == Action.STORE:
        return step._replace(sources=(data._replace(shift=shift),))
    if step.size_bytes < 4:
        # With ECC, which gfx942 has, a d16 load does not keep the other half of its register.
        rest = Rest.SIGN_EXTENDED if width in _SIGNED else Rest.ZEROED
        data = part_of(data, shift, 8 * step.size_bytes)._replace(rest=rest)
    return step._replace(results=(data,))


def _atomic(kind: Kind, name: str, result: Operand, *data: Operand) -> Step:
    operation = operation_named(_ATOMICS.get(name, ""))
    size = 8 if operation.results in "Qd" else 4
    result = words_of(result, 0, min(result.words, size // 4))
    return Step(kind, (result,), data, operation.function, action=Action.ATOMIC, size_bytes=size)


def _located(step: Step, modifiers: Modifiers, *places: Operand) -> list[Step]:
    """Adds the address, the base, the scalar offset and the constant offset."""
    for policy in _CACHE_POLICIES:
        modifiers.pop(policy, None)
    sources = (*step.sources, NONE, NONE)[:2] + places
    return [step._replace(sources=sources, numbers=(integer(modifiers.pop("offset", "0")), 0))]


def scalar_load(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    result, base, offset = map(operand, texts)
    step = _transfer(Kind.SCALAR_MEMORY, Action.LOAD, name.removeprefix("s_load_"), result)
    return _located(step, modifiers, NONE, base, offset)


def buffer(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    _, verb, form = name.split("_", 2)
    *data, address, descriptor, offset = map(operand, texts)
    modifiers.pop("offen", None)  # Without it, the address is `off`.
    if verb == "atomic":
        returns = "sc0" in modifiers or "glc" in modifiers
        step = _atomic(Kind.BUFFER, form, data[0] if returns else NONE, data[0])
    elif form == "dword" and modifiers.pop("lds", None) is not None:
        step = Step(Kind.BUFFER, action=Action.LOAD_TO_LDS, size_bytes=4)
    else:
        step = _transfer(Kind.BUFFER, Action[verb.upper()], form, data[0] if data else NONE)
    return _located(step, modifiers, address, descriptor, offset)


def flat(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    """A flat address is always global here, since the operands that make others are refused."""
    space, verb, form = name.split("_", 2)
    kind = Kind.SCRATCH if space == "scratch" else Kind.GLOBAL
    *operands, base = map(operand, [*texts, "off"] if space == "flat" else texts)
    if form == "lds_dword":
        [address] = operands
        step = Step(kind, action=Action.LOAD_TO_LDS, size_bytes=4)
    elif verb == "load":
        result, address = operands
        step = _transfer(kind, Action.LOAD, form, result)
    elif verb == "store":
        address, data = operands
        step = _transfer(kind, Action.STORE, form, data)
    else:
        result, address, data = [NONE, *operands][-3:]
        step = _atomic(kind, form, result, data)
    return _located(step, modifiers, address, base)


def lds(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    operands = list(map(operand, texts))
    result = operands.pop(0) if name.startswith("ds_read") or "_rtn" in name else NONE
    address, *data = operands
    access = re.fullmatch(r"ds_(read|write)(2|2st64)?_(\w+)", name)
    if not access:
        # ds_cmpst has the expected value first, and the other atomics have only one.
        step = _atomic(Kind.LDS, name.removeprefix("ds_").replace("_rtn", ""), result, *data[::-1])
        return _located(step, modifiers, address)
    verb, pair, form = access.groups()
    step = _transfer(Kind.LDS, Action.STORE if data else Action.LOAD, form, [*data, result][0])
    if not pair:
        return _located(step, modifiers, address)
    words, unit = step.size_bytes // 4, step.size_bytes * (64 if pair == "2st64" else 1)
    first, second = (unit * integer(modifiers.pop(f"offset{part}", "0")) for part in range(2))
    results = [words_of(result, part * words, words) for part in range(2) if verb == "read"]
    sources = (*(data or (NONE, NONE)), address)
    return [
        step._replace(results=tuple(results), sources=sources, numbers=(first, second), parts=2)
    ]


def permute(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    result, address, data = map(operand, texts)
    kind = Kind.BACKWARD_PERMUTE if name == "ds_bpermute_b32" else Kind.PERMUTE
    offset = integer(modifiers.pop("offset", "0"))
    return [Step(kind, (result,), (data, address), numbers=(offset, 0))]


def swizzle(name: str, texts: Sequence[str], modifiers: Modifiers) -> list[Step]:
    result, data = map(operand, texts)
    pattern = modifiers.pop("offset", "0")
    lanes = tuple(_swizzled(lane, pattern) for lane in range(64))
    return [Step(Kind.PERMUTE, (result,), (data,), source_lanes=lanes)]


def _swizzled(lane: int, pattern: str) -> int:
    """The lane that a lane reads. LLVM writes the pattern as in `swizzle(SWAP,16)`."""
    match re.findall(r"\w+", pattern):
        case ["swizzle", "QUAD_PERM", *sources]:
            return lane - lane % 4 + int(sources[lane % 4])
        case ["swizzle", "SWAP", size]:
            return lane ^ int(size)
        case ["swizzle", "REVERSE", size]:
            return lane ^ int(size) - 1
        case ["swizzle", "BROADCAST", size, source]:
            return lane - lane % int(size) + int(source)
        case ["swizzle", "BITMASK_PERM", rules]:
            # Each of the lane's five low bits is cleared, set, preserved or inverted.
            for place, rule in enumerate(reversed(rules)):
                own = lane >> place & 1
                lane ^= (own ^ {"0": 0, "1": 1, "p": own, "i": 1 - own}[rule]) << place
            return lane
    raise UnknownError(f"the pattern {pattern}")
