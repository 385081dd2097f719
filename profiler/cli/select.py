"""`ckprof select`."""

from typing import Annotated

import typer

from ckprof.profiler.cli.choosing import Algo, Check, Chooser, Deterministic, WorkspaceLimit
from ckprof.profiler.cli.ck_headers import CkHeaders
from ckprof.profiler.cli.options import (
    Batch,
    DeviceSpec,
    Families,
    IgnoredColumns,
    Json,
    Sources,
    blaming,
    choose_device,
    load_catalog,
)
from ckprof.profiler.cli.problems import Words, read_requests, refuse_misspelt
from ckprof.profiler.cli.status import Exit, worst
from ckprof.profiler.io.reports.selection import Explanation, print_choice, selection_record
from ckprof.profiler.io.reports.terminal import print_json
from ckprof.profiler.select.store.instances import with_stored


def select_command(
    context: typer.Context,
    words: Words = None,
    sources: Sources = None,
    device_spec: DeviceSpec = None,
    algo: Algo = None,
    workspace_limit: WorkspaceLimit = None,
    deterministic: Deterministic = False,
    rank: Annotated[int, typer.Option(metavar="N", min=1, help="Take the Nth best.")] = 1,
    check: Check = True,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the ranking, and why the others are out.")
    ] = False,
    why_not: Annotated[
        list[str] | None,
        typer.Option(metavar="UID", help="Explain this instance's place too. Repeatable."),
    ] = None,
    ignored_columns: IgnoredColumns = None,
    batch: Batch = None,
    as_json: Json = False,
    families: Families = None,
    ck: CkHeaders = None,
) -> Exit:
    """Choose the instance for a problem.

    \b
    ckprof select grouped_conv_bwd_data --explain
    ckprof select --from layers.txt --algo actor_critic --workspace-limit 0 --json
    """
    refuse_misspelt(words or [], context)
    chooser = Chooser(algo, workspace_limit, deterministic)
    device, known = choose_device(device_spec), load_catalog(families)
    with blaming("--why-not"):
        asked = [known.lookup(with_stored(text, known)) for text in why_not or ()]
    requests, status = read_requests(
        words or [], sources or [], ignored_columns or [], batch, device.target
    )
    for request in requests:
        if not (chosen := chooser.choose(request.problem, known, device, check=check, rank=rank)):
            continue
        selector, places, rest = chosen
        why = Explanation(selector, [*places, *rest], rank, asked) if explain or asked else None
        if as_json:
            print_json(selection_record(selector, places[-1], why))
        else:
            print_choice(selector, places[-1], why)
    return worst([status, *chooser.statuses])
