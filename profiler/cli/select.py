"""`ckprof select`."""

import re
from typing import Annotated

import typer

from ckprof.profiler.cli.options import (
    Batch,
    DeviceSpec,
    Families,
    Json,
    Sources,
    blaming,
    choose_device,
    load_catalog,
)
from ckprof.profiler.cli.problems import Words, problem_help, read_requests, refuse_misspelt
from ckprof.profiler.cli.status import Exit, reported, worst
from ckprof.profiler.proposals import Limits
from ckprof.profiler.reports.progress import progress
from ckprof.profiler.reports.selection import Explanation, print_choice, selection_record
from ckprof.profiler.reports.terminal import error, gist, note, print_json
from ckprof.profiler.results import FAILED
from ckprof.profiler.selection import Selector, algorithm_named
from ckprof.registry.errors import CkprofError, InputError
from ckprof.registry.reading import quoted

EPILOG = problem_help()
_SIZE = re.compile(r"([0-9]{1,18}) *(?:([KMG])iB|B?)", re.IGNORECASE)


def select_command(
    context: typer.Context,
    words: Words = None,
    sources: Sources = None,
    device_spec: DeviceSpec = None,
    algo: Annotated[
        str | None,
        typer.Option(
            metavar="A",
            help="brute_force measures every candidate, and actor_critic launches nothing. "
            "The default is a stored winner that is still valid, or else actor_critic.",
        ),
    ] = None,
    workspace_limit: Annotated[
        str | None, typer.Option(metavar="BYTES", help="The most workspace, as in 0 or 64MiB.")
    ] = None,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="Only results that repeat bit for bit.")
    ] = False,
    rank: Annotated[int, typer.Option(metavar="N", min=1, help="Take the Nth best.")] = 1,
    check: Annotated[
        bool, typer.Option("--check", help="Take only a candidate that passes its check.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the ranking, and why the others are out.")
    ] = False,
    why_not: Annotated[
        list[str] | None,
        typer.Option(metavar="UID", help="Explain this instance's place too. Repeatable."),
    ] = None,
    batch: Batch = None,
    as_json: Json = False,
    families: Families = None,
) -> Exit:
    """Choose the instance for a problem.

    \b
    ckprof select grouped_conv_bwd_data --explain
    ckprof select --from layers.txt --algo actor_critic --workspace-limit 0 --json
    """
    refuse_misspelt(words or [], context)
    algo, limits = algorithm_named(algo), Limits(_bytes(workspace_limit), deterministic)
    device, known = choose_device(device_spec), load_catalog(families)
    with blaming("--why-not"):
        asked = [known.lookup(text) for text in why_not or ()]
    requests, status = read_requests(words or [], sources or [], batch, device.target)
    statuses, said = [status], set()
    for request in requests:
        problem = request.problem
        offered = known.instances(problem.op, device.target, problem.dtype.name)
        try:
            with progress() as update:
                selector = Selector(problem, offered, device, limits, progress=update)
                places, rest = selector.choose(algo, rank, check=check)
        except CkprofError as trouble:
            statuses.append(reported(trouble))
            continue
        for text in (*selector.warnings, *selector.notes):
            if text not in said:
                said.add(text)
                note(text)
        for failed in [each for each in selector.rejected if each.status in FAILED][:1]:
            if check or algo == "brute_force":
                error(f"{failed.uid} failed: {failed.status}: {gist(failed.reason)}")
                statuses.append(Exit.FAILED)
        why = Explanation(selector, [*places, *rest], rank, asked) if explain or asked else None
        if as_json:
            print_json(selection_record(selector, places[-1], why))
        else:
            print_choice(selector, places[-1], why)
    return worst(statuses)


def _bytes(text: str | None) -> int | None:
    if text is None:
        return None
    if not (match := _SIZE.fullmatch(text.strip())):
        raise InputError(f"--workspace-limit is {quoted(text)}; write bytes, KiB, MiB or GiB")
    return int(match[1]) << 10 * " KMG".index((match[2] or " ").upper())
