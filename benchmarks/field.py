"""The field test: calls of real models through `ckprof.torch`, with an empty store, beside PyTorch.

A training call counts forward and backward together. Each finding is appended to a file as soon as
it exists, and calls that the file has are skipped. The exit status is 1 if a call fails, or if its
results differ from PyTorch's.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

import ckprof.torch
from benchmarks.field_calls import FUNCTIONS, PATH, FieldCall, read_calls
from benchmarks.layers import run
from ckprof.profiler.runtime.compilers.eviction import KERNEL_FOLDER
from ckprof.profiler.select.profiling import Profiler
from ckprof.profiler.select.stand_ins import CHECK_ONLY
from ckprof.profiler.torch.models.calls import CALLS
from ckprof.profiler.torch.models.racing import timed_in_turn
from ckprof.profiler.torch.operators.kernels import choice_for, device_of
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, InputError
from ckprof.registry.home import in_home, make_folder

Finding = dict[str, Any]

_GOOD_RATIO = 0.9
# Each side rounds its result once, and attention also rounds its weights and its output on the way.
# PyTorch's depthwise weight gradients in fp16 are off by four roundings by themselves.
_MOST_DIFFERENCE = {torch.bfloat16: 2**-7, torch.float16: 2**-8, torch.float32: 2**-9}
"""For fp32, the bound allows for tf32, to which cuDNN rounds and Hopper's instructions truncate."""


def _attention(q: Any, k: Any, v: Any, dropout_p: float, enable_gqa: bool = False, **rest: Any):
    assert not dropout_p
    return ckprof.torch.attention(q, k, v, **rest)


_OURS: dict[str, Callable[..., Any]] = {
    "conv2d": ckprof.torch.convolution,
    "conv3d": ckprof.torch.convolution,
    "linear": lambda x, weight, bias, **rest: ckprof.torch.matmul(x, weight.t(), bias, **rest),
    "addmm": lambda bias, a, b, **rest: ckprof.torch.matmul(a, b, bias, **rest),
    "scaled_dot_product_attention": _attention,
}


def main(words: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(words)
    calls = _chosen(arguments)
    findings = _read(arguments.out)
    due = [] if arguments.summary else [it for it in calls if it.key not in findings]
    if due:
        if arguments.device != "cpu" and not torch.cuda.is_available():
            raise InputError("this benchmark needs a GPU; --device cpu only compares the results")
        torch.backends.cudnn.benchmark = torch.cuda.is_available()
        with _empty_store():
            for finding in _findings(due, torch.device(arguments.device), not arguments.unchecked):
                print(_line(finding), file=sys.stderr, flush=True)
                with arguments.out.open("a") as file:
                    print(json.dumps(finding), file=file)
    findings = _read(arguments.out)
    found = [findings[call.key] for call in calls if call.key in findings]
    print(summary(found, len(calls), arguments.worst))
    return int(any(each["error"] for each in found))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("field.jsonl"), metavar="FILE", help="the findings")
    add("--calls", type=Path, default=PATH, metavar="FILE", help="other calls than the committed")
    add("--name", nargs="+", default=[""], help="only calls whose line contains one of these")
    add("--shard", default="1/1", metavar="I/N", help="take every Nth call, from the Ith")
    add("--device", default="cuda:0", help="PyTorch's name; cpu is the emulator, and is not timed")
    add("--unchecked", action="store_true", help="skip each kernel's own check, to save time")
    add("--summary", action="store_true", help="measure nothing, and sum up the file")
    add("--worst", type=int, default=15, metavar="N", help="how many of the worst calls to show")
    return parser


def _chosen(arguments: argparse.Namespace) -> list[FieldCall]:
    first, _, count = arguments.shard.partition("/")
    if not (first.isdecimal() and count.isdecimal() and 1 <= int(first) <= int(count)):
        raise InputError(f"--shard needs I/N with I from 1 to N; found {arguments.shard!r}")
    calls = read_calls(arguments.calls)[int(first) - 1 :: int(count)]
    calls = [it for it in calls if any(part in " ".join(it.key) for part in arguments.name)]
    if not calls:
        raise InputError("no call has that name and shard")
    return calls


def _read(path: Path) -> dict[tuple[str, ...], Finding]:
    lines = path.read_text().splitlines() if path.exists() else []
    try:
        return {(it["model"], it["function"], it["arguments"]): it for it in map(json.loads, lines)}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a file of this benchmark's findings") from None


@contextmanager
def _empty_store() -> Iterator[None]:
    """A home that shares only the kernel cache with the user's."""
    make_folder(kernels := in_home(KERNEL_FOLDER))
    earlier = os.environ.copy()
    with tempfile.TemporaryDirectory(prefix="ckprof-field-") as folder:
        Path(folder, KERNEL_FOLDER).symlink_to(kernels)
        os.environ["CKPROF_HOME"] = folder
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(earlier)


def _findings(calls: list[FieldCall], device: torch.device, check: bool) -> Iterator[Finding]:
    generator, info = torch.Generator(device).manual_seed(0), device_of(device)
    with Profiler(info) as profiler:
        for call in calls:
            with suppress(CkprofError):  # The call itself reports it below.
                for problem in _problems(call, generator):
                    candidate = choice_for(problem, info, check=False).candidate
                    profiler.compile_candidates(problem, [candidate], CHECK_ONLY)
        profiler.wait_for_compiles()  # A busy host would disturb cuDNN's search and the timing.
    for call in calls:
        finding = dict(zip(("model", "function", "arguments"), call.key, strict=True))
        finding |= {"count": call.count, "card": info.name, "torch": torch.__version__}
        try:
            yield finding | _measured(call, generator, check)
        except (CkprofError, torch.OutOfMemoryError) as error:
            yield finding | {"error": " ".join(str(error).split())}


def _problems(call: FieldCall, generator: torch.Generator) -> list[Problem]:
    args, kwargs = call.operands(generator)
    steps = CALLS[FUNCTIONS[call.function]](*args, **kwargs).steps()
    return [problem for step in steps for problem in step.problems]


def _results(function: Callable[..., Any], args: Any, kwargs: Any, dy: Any) -> list[Any]:
    """The output, and the gradients that the model needs.

    The leaves are new, since autograd ties a leaf to the stream on which it was first used.
    """
    args = [it.detach().requires_grad_() if _learns(it) else it for it in args]
    with torch.enable_grad():
        y = function(*args, **kwargs)
    leaves = list(filter(_learns, args))
    return [y.detach(), *(torch.autograd.grad(y, leaves, dy) if leaves else ())]


def _learns(value: Any) -> bool:
    return getattr(value, "requires_grad", False)


def _measured(call: FieldCall, generator: torch.Generator, check: bool) -> Finding:
    sides = partial(_OURS[call.function], check=check), FUNCTIONS[call.function]
    info, problems = device_of(generator.device), _problems(call, generator)

    def operands() -> tuple[Any, ...]:
        """The output's gradient has the layout of PyTorch's output."""
        args, kwargs = call.operands(generator)
        if not any(map(_learns, args)):
            return args, kwargs, None
        return args, kwargs, sides[1](*args, **kwargs).detach().uniform_(-1, 1, generator=generator)

    given = operands()
    pairs = list(zip(*(_results(side, *given) for side in sides), strict=True))
    difference = max(
        ((ours.float() - theirs.float()).norm() / theirs.float().norm()).nan_to_num(1).item()
        for ours, theirs in pairs
    )
    agrees = difference <= _MOST_DIFFERENCE[pairs[0][1].dtype]
    del given, pairs
    candidates = [choice_for(problem, info, check).candidate for problem in problems]
    finding: Finding = {
        "difference": difference,
        "error": None if agrees else f"the results differ by {difference:.2g}",
        "instances": [
            f"{it.instance.op} {it.instance.uid} {it.instance.kernel} {it.instance.summary()}"
            + f" split-K {it.split_k}" * (it.split_k > 1)
            for it in candidates
        ],
    }
    if not info.emulated:
        functions = [partial(_results, side) for side in sides]
        ours, theirs = timed_in_turn(functions, operands, problems, generator.device)
        finding |= {"ours_us": ours.time_us, "torch_us": theirs.time_us}
    return finding


def _ratio(finding: Finding) -> float:
    return finding["torch_us"] / finding["ours_us"]


def _line(finding: Finding) -> str:
    times = ""
    if "ours_us" in finding:
        times = (
            f"{_ratio(finding):5.2f}  {finding['torch_us']:8.1f} us {finding['ours_us']:8.1f} us  "
        )
    error = f": {finding['error']}" if finding["error"] else ""
    return f"{times}{finding['model']}: {finding['function']} {finding['arguments']}{error}"


def summary(findings: Sequence[Finding], count: int, worst: int) -> str:
    """A call that failed has no ratio, and counts against the share."""
    failed = [each for each in findings if each["error"]]
    timed = sorted((it for it in findings if "ours_us" in it and not it["error"]), key=_ratio)
    cards = ", ".join(sorted({each["card"] for each in findings}))
    lines = [f"{len(findings)} of {count} calls ran on {cards or 'no card'}; {len(failed)} failed"]
    lines += map(_line, failed)
    if timed:
        ratios = list(map(_ratio, timed))
        mean, good = statistics.geometric_mean(ratios), sum(it >= _GOOD_RATIO for it in ratios)
        lines += [
            f"PyTorch's time over ours: a geometric mean of {mean:.3f}",
            f"At {_GOOD_RATIO} or more: {good} of {len(findings)} ({good / len(findings):.1%})",
            "The worst calls, with PyTorch's time and ours:",
        ]
        for each in timed[:worst]:
            lines += [_line(each), *(f"       {instance}" for instance in each["instances"])]
    return "\n".join(lines)


if __name__ == "__main__":
    run(main)
