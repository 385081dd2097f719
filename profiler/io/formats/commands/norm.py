"""ckProfiler's layer, group and batch norms."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

from ckprof.profiler.io.formats.base import Command, NotBuiltError, Request, integer
from ckprof.profiler.io.formats.ckprofiler import CONTROLS, CONTROLS_USAGE, Positionals
from ckprof.profiler.io.formats.sized import (
    CK_TYPES,
    Getopt,
    bandwidth_lines,
    built_type,
    leading,
    numbers,
    trailing,
)
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.errors import InputError
from ckprof.registry.reading import validated

_TYPES_USAGE = "dtype     0 fp16, 1 fp32, 5 bf16"
_GETOPT = Getopt({"inOutLengths": "D", "reduceDims": "R", "verify": "v", "dumpout": "o"})
_BATCH_ARGUMENTS = {
    "bnorm_fwd": ("dtype", "update_running", "save", "init", "time"),
    "bnorm_infer": ("dtype", "init", "time"),
    "bnorm_bwd": ("dtype", "has_saved", "init", "time"),
}
# These are the constants of CK's profiler.
_EPSILONS = {"layernorm_fwd": 1e-4, "groupnorm": 1e-6, "bnorm_fwd": 2**-23, "bnorm_infer": 2**-23}
_MOMENTUM = 0.1


def _request(name: str, fields: dict[str, Any], **controls: Any) -> Request:
    operation = operation_named(name)
    epsilon = {"epsilon": _EPSILONS[name]} if name in _EPSILONS else {}
    values = {**operation.presets[name], **epsilon, **fields}
    return Request(validated(operation.problem, values), name, 1, **controls)


def _type(name: str, arguments: Positionals) -> str:
    return built_type(name, arguments.choice("dtype", CK_TYPES))


def _read_lengths(name: str, words: Sequence[str]) -> Request:
    count = 1 + len(CONTROLS)
    arguments = leading(name, words, count)
    fields: dict[str, Any] = {"dtype": _type(name, arguments)}
    lengths = trailing(words[count:], ["length"])["length"]
    if min(lengths) < 0:
        raise InputError("--length must not be negative")
    if name.startswith("layer"):
        if len(lengths) < 2:
            raise InputError("--length takes the rows, and then the axes of a row")
        fields |= {"n": lengths[0], "c": prod(lengths[1:])}
    elif len(lengths) == 5:
        n, height, width, groups, members = lengths
        fields |= {"n": n, "input": (height, width), "groups": groups, "c": groups * members}
    else:
        raise InputError(f"--length takes N H W G C, found {len(lengths)} numbers")
    return _request(name, fields, **arguments.controls())


def _read_batch(name: str, words: Sequence[str]) -> Request:
    names = _BATCH_ARGUMENTS[name]
    given, arguments = _GETOPT.read(name, words, len(names))
    fields: dict[str, Any] = {"dtype": _type(name, arguments)}
    switches = {each: arguments.number(each) != 0 for each in names[1:]}
    fields["n"], *lengths = numbers("-D", given["D"])
    if not lengths or sorted(numbers("-R", given["R"])) != list(range(len(lengths))):
        raise NotBuiltError("a batch norm over other axes than all but the last")
    fields |= {"input": tuple(lengths[:-1]), "c": lengths[-1]}
    if switches.get("update_running"):
        fields["momentum"] = _MOMENTUM
    notes: tuple[str, ...] = ()
    if name == "bnorm_bwd" and (not switches["has_saved"] or fields["dtype"] != "fp32"):
        notes = ("bnorm_bwd reads a saved mean and rstd, and its dy and dx have the type of x",)
    verify = integer("-v", given.get("v", "0")) != 0
    return _request(name, fields, verify=verify, time=switches["time"], notes=notes)


def _command(name: str, usage: str, read: Any, **more: Any) -> Command:
    def read_type(words: Sequence[str]) -> str:
        return _type(name, Positionals(words))

    return Command(
        name, usage, partial(read, name), read_type, bandwidth_lines, has_options=True, **more
    )


COMMANDS = (
    *(
        _command(
            f"{norm}norm{ending}",
            f"dtype {' '.join(CONTROLS)} --length {lengths}\n{_TYPES_USAGE}\n{CONTROLS_USAGE}",
            _read_lengths,
        )
        for norm, forward, lengths in (("layer", "_fwd", "M N..."), ("group", "", "N H W G C"))
        for ending in (forward, "_bwd_data", "_bwd_gamma_beta")
    ),
    *(
        _command(
            name,
            f"-D N,H,W,C -R 0,1,2 [-v verify] {' '.join(arguments)}\n{_TYPES_USAGE}",
            _read_batch,
            as_options=_GETOPT.as_options,
        )
        for name, arguments in _BATCH_ARGUMENTS.items()
    ),
)
