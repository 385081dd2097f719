"""`ckprof-ck`, which stands in for ckProfiler in existing scripts.

It prints CK's output and uses CK's two exit statuses, but it never exits 0 when nothing ran.
"""

import sys
from collections.abc import Sequence
from typing import Any

from ckprof.profiler.cli.ck_headers import headers_at, mention_ck
from ckprof.profiler.cli.options import choose_device, load_catalog
from ckprof.profiler.cli.problems import on_target
from ckprof.profiler.cli.run import ResultPrinter, profile_all
from ckprof.profiler.cli.status import Exit, guarded
from ckprof.profiler.io.formats.base import Command, NotBuiltError, integer
from ckprof.profiler.io.formats.commands import commands
from ckprof.profiler.io.formats.flags import HELP
from ckprof.profiler.io.reports.terminal import plain
from ckprof.profiler.measure.options import Options
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError, UnsupportedError

_OPTIONS = """\
--instance N      only the instance with this number, counted from 0
--list-instances  number the instances that support the problem, and run nothing
--instances       after dtype and layout: number all instances of that type
--hot-cache       time on one set of buffers, as ckProfiler does by default
--device D        hip:N, cuda:N or emu:ARCH
--ck PATH         add CK Tile's own kernels, from this checkout of CK"""


def invoke(arguments: Sequence[str]) -> int:
    """Run one ckProfiler command line, and return its exit status."""
    status = guarded(lambda: _dispatch(list(arguments)))
    return Exit.FAILED if status in (Exit.BAD_INPUT, Exit.UNSUPPORTED) else status


def _dispatch(words: list[str]) -> Exit:
    if not words or words == ["--help"]:
        print("arg1: tensor operation (" + "\n\t\t\t".join(commands()) + ")")
        return Exit.FINE
    name = words.pop(0)
    if name not in commands():
        print(f"cannot find operation: {plain(name)}", file=sys.stderr)
        return Exit.FAILED
    command = commands()[name]
    if HELP in words:
        print(command.usage)
        return Exit.FINE
    try:
        with headers_at(_take_value(words, "--ck")):
            return _run(command, words)
    except NotBuiltError:
        print("this data_type & layout is not implemented")
        raise
    except InputError:
        print(f"ckprof-ck {name} {command.usage}\n{_OPTIONS}")
        raise


def _run(command: Command, words: list[str]) -> Exit:
    device = choose_device(_take_value(words, "--device"))
    chosen = _take_value(words, "--instance")
    hot_cache = _take(words, "--hot-cache")
    lists_all, lists_valid = _take(words, "--instances"), _take(words, "--list-instances")
    known = load_catalog(None)

    def numbered_for(dtype: str, op: str = command.name) -> dict[int, Instance[Any]]:
        return dict(enumerate(known.candidates(op, device.target, dtype=dtype)))

    if lists_all:
        dtype = command.read_type(words)
        dtype = device.target.fp8.name if dtype == "fp8" else dtype
        return _list(numbered_for(dtype, command.read_op(words) or command.name), "instances")
    [request] = on_target([command.read(words)], device.target)
    problem = request.problem
    numbered = numbered_for(problem.dtype.name, problem.op)
    # As in CK, -1 stands for all.
    if chosen is not None and (number := integer("--instance", chosen)) != -1:
        if number not in numbered:
            raise UnsupportedError(f"--instance is {number}, but there are only {len(numbered)}")
        numbered = {number: numbered[number]}
    if lists_valid:
        split_k = 1 if request.split_k == "sweep" else request.split_k
        print("\nValid instances for this problem:")
        valid = {
            number: instance
            for number, instance in numbered.items()
            if not instance.refusal(problem, device.target, split_k)
        }
        return _list(valid, "valid instances")
    mention_ck(known, [problem], device.target)
    output = ResultPrinter("ck", device, known, [request])
    options = Options(hot_cache=hot_cache, resources=False, searched=chosen in (None, "-1"))
    return profile_all([(request, list(numbered.values()))], options, output)


def _list(numbered: dict[int, Instance[Any]], kind: str) -> Exit:
    for number, instance in numbered.items():
        print(f"[{number}] {instance.type_string}")
    print(f"\nTotal: {len(numbered)} {kind}")
    return Exit.FINE if numbered else Exit.UNSUPPORTED


def _take(words: list[str], flag: str) -> bool:
    if found := flag in words:
        words.remove(flag)
    return found


def _take_value(words: list[str], option: str) -> str | None:
    if option not in words:
        return None
    index = words.index(option)
    if index + 1 == len(words):
        raise InputError(f"{option} needs a value")
    del words[index]
    return words.pop(index)
