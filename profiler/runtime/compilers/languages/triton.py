"""Triton kernels, compiled ahead of time for a named target. That needs no GPU."""

import json
import os
import pickle
import re
from dataclasses import replace
from functools import cache
from tempfile import TemporaryDirectory
from typing import Any

from ckprof.profiler.runtime.compilers.base import Binary, Compiled, Compiler, Identified, Resources
from ckprof.profiler.runtime.compilers.code_object import CodeObject
from ckprof.profiler.runtime.compilers.cubin import cubin_usage
from ckprof.profiler.runtime.compilers.helpers import Helpers
from ckprof.profiler.runtime.compilers.language import Language
from ckprof.registry.core.launch import ForeignLaunch, Packed, Unit
from ckprof.registry.declared.triton import request_in
from ckprof.registry.errors import CompileError, refuse_unless
from ckprof.registry.hardware.targets import Target

_FORMAT = 1
"""The version of the companion, and of the way in which this module calls Triton."""
_NULL = Packed(bytes(8))


class Triton(Language):
    name = "triton"

    def identity(self, unit: Unit, device: Identified) -> str:
        # A chip that is newer than its target is named only among the compiler's flags.
        chip = _chip(device)
        return f"{_version()} {chip} {device.target.shared_bytes} {_switches()} {_FORMAT}"

    def compile(self, unit: Unit, device: Compiler) -> Compiled:
        return _helpers.ask(_Helper.compile, unit, device.target, _chip(device))

    def complete(self, launch: ForeignLaunch, binary: Binary) -> ForeignLaunch:
        facts = json.loads(binary.companion_path.read_bytes())
        refuse_unless(not facts["refusal"], facts["refusal"])
        # Triton appends the addresses of its scratch areas, which this kernel does not use.
        scratch = (_NULL,) * (facts["parameters"] - len(launch.parameters))
        return replace(
            launch,
            symbol=facts["symbol"],
            parameters=(*launch.parameters, *scratch),
            block=(facts["threads"], 1, 1),
            dynamic_shared_bytes=binary.shared_bytes or 0,
        )

    def release(self) -> None:
        _helpers.release()


@cache
def _version() -> str:
    try:
        import triton
    except ImportError as error:
        raise CompileError("Triton is not installed; install ckprof's triton extra") from error
    return f"Triton {triton.__version__}"


def _switches() -> dict[str, str]:
    """The environment variables that change Triton's output."""
    from triton.compiler.compiler import get_cache_invalidating_env_vars

    return dict(sorted(get_cache_invalidating_env_vars().items()))


def _chip(device: Identified) -> str:
    named = re.search(r"-arch=(sm_\d+)", device.identity)
    return (
        named[1]
        if named
        else device.target.name.removesuffix("a" * (device.target.vendor != "amd"))
    )


class _Helper:
    """The object that lives in a helper process."""

    def __init__(self) -> None:
        os.nice(5)  # A worker that is timing kernels must not wait for a core.

    def compile(self, unit: Unit, target: Target, chip: str) -> Compiled:
        # Triton's own cache has no size limit, and ours already keeps the result.
        with TemporaryDirectory(prefix="ckprof-") as folder:
            os.environ["TRITON_CACHE_DIR"] = folder
            function = None
            try:
                function = pickle.loads(unit.attachment)
                kernel = _compiled(function, request_in(unit), target, chip)
            except Exception as error:
                raise CompileError(_explained(error, function)) from None
        facts, code = kernel.metadata, kernel.kernel
        resources: Resources | None
        if target.vendor == "amd":
            described, assembly = CodeObject.read(code), kernel.asm["amdgcn"]
            resources, parameters = described.resources, len(described.arguments)
        else:
            resources, assembly = cubin_usage(code, facts.name)[0], kernel.asm["ptx"]
            parameters = assembly.partition(".entry ")[2].partition(")")[0].count(".param ")
        # With warp specialisation, Triton adds warps to those that were asked for.
        threads = facts.num_warps * target.wave_size
        companion = {
            "symbol": facts.name,
            "threads": threads,
            "parameters": parameters,
            "refusal": _refusal(facts, target),
        }
        return Compiled(
            code, resources, assembly, json.dumps(companion).encode(), _version(), facts.shared
        )


def _compiled(function: Any, request: Any, target: Target, chip: str) -> Any:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend

    if target.vendor == "amd":
        gpu = GPUTarget("hip", chip, target.wave_size)
    else:
        gpu = GPUTarget("cuda", int(chip.removeprefix("sm_")), target.wave_size)
    backend, signature, constants, attributes = make_backend(gpu), {}, {}, {}
    for index, (name, (kind, fact)) in enumerate(request["signature"].items()):
        signature[name] = kind
        if kind != "constexpr":
            attributes[index,] = backend.parse_attr(fact)
        else:
            is_type = isinstance(fact, dict)
            constants[name] = triton.language.str_to_ty(fact["dtype"], None) if is_type else fact
    source = ASTSource(function, signature, constants, attributes)
    return triton.compile(source, gpu, request["options"])


def _refusal(facts: Any, target: Target) -> str:
    if facts.shared > target.shared_bytes:
        return f"needs more shared memory than the {target.shared_bytes} bytes there are"
    if facts.num_ctas > 1:
        return "needs num_ctas=1, since ckprof launches no clusters of Triton's"
    if getattr(facts, "global_scratch_size", 0) or facts.profile_scratch_size:
        return "needs Triton's global scratch, as tensor descriptors do, and ckprof gives none"
    return ""


def _explained(error: BaseException, function: Any) -> str:
    """Triton counts lines from the start of a function. This names the file and its own line."""
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    cause = getattr(chain[-1], "error_message", None) or f"{type(chain[-1]).__name__}: {chain[-1]}"
    functions = {each.src: each for each in _reached(function, [])}
    places = [
        _place(functions[link.src], link.node.lineno)  # type: ignore[attr-defined]
        for link in reversed(chain)
        if getattr(link, "src", None) in functions and hasattr(link.node, "lineno")  # type: ignore[attr-defined]
    ]
    first, *callers = places or [_place(function, 1) if function else "Triton"]
    return "\n".join((f"{first}: error: {cause}", *(f"  called from {it}" for it in callers)))


def _reached(function: Any, found: list[Any]) -> list[Any]:
    """The function, and those of the user's that it calls."""
    is_own = hasattr(function, "raw_src") and function.__module__.partition(".")[0] != "triton"
    if is_own and not any(function is other for other in found):
        found.append(function)
        for value in function.get_capture_scope().values():
            _reached(value, found)
    return found


def _place(function: Any, line: int) -> str:
    decorators = len(function.raw_src) - len(function.src.splitlines())
    first = function.starting_line_number + decorators
    return f"{function.fn.__code__.co_filename}:{first + line - 1}"


_helpers = Helpers(_Helper, "Triton")
LANGUAGES = (Triton(),)
