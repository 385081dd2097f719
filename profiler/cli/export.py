"""`ckprof export`."""

from pathlib import Path
from typing import Annotated

import typer

from ckprof.profiler.cli.choosing import Algo, Check, Chooser, Deterministic, WorkspaceLimit
from ckprof.profiler.cli.ck_headers import CkHeaders
from ckprof.profiler.cli.options import (
    Batch,
    DeviceSpec,
    Families,
    Force,
    IgnoredColumns,
    Sources,
    blaming,
    choose_device,
    load_catalog,
)
from ckprof.profiler.cli.problems import Words, read_requests, refuse_misspelt
from ckprof.profiler.cli.status import Exit, worst
from ckprof.profiler.io.exporting.folder import Export
from ckprof.profiler.io.reports.selection import selection_record
from ckprof.profiler.io.reports.tables import (
    Column,
    figure,
    plain_names,
    print_table,
    problem_names,
    short_uid,
)
from ckprof.profiler.io.reports.terminal import note, say
from ckprof.registry.reading import counted


def export_command(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    words: Words = None,
    sources: Sources = None,
    device_spec: DeviceSpec = None,
    algo: Algo = None,
    workspace_limit: WorkspaceLimit = None,
    deterministic: Deterministic = False,
    check: Check = True,
    ignored_columns: IgnoredColumns = None,
    batch: Batch = None,
    families: Families = None,
    ck: CkHeaders = None,
    force: Force = False,
) -> Exit:
    """Write each problem's winner for a C or C++ program: code objects and a header.

    It takes what `select` chooses, so run `tune` first.

    \b
    ckprof export --from layers.txt --out kernels
    """
    refuse_misspelt(words or [], context)
    chooser = Chooser(algo, workspace_limit, deterministic)
    device, known = choose_device(device_spec), load_catalog(families)
    with blaming("--out"):
        export = Export(out, device, force=force)
    requests, status = read_requests(
        words or [], sources or [], ignored_columns or [], batch, device.target
    )
    exported = []
    labelled = list(dict.fromkeys((each.label, each.problem) for each in requests))
    named = list(zip(plain_names(labelled), (problem for _, problem in labelled), strict=True))
    export.check(named)
    for name, problem in named:
        if chosen := chooser.choose(problem, known, device, check=check):
            [choice] = chosen.places
            facts = selection_record(chosen.selector, choice, None)
            facts["checked"] = facts["checked"] and not device.emulated
            export.add(name, problem, choice.candidate.program, facts)
            exported.append((name, problem))
    if exported:
        kept = export.write()
        plans = export.plans
        print_table(
            [
                Column("UID", [short_uid(plan["uid"]) for plan in plans], numeric=False),
                Column("From", [plan["source"] for plan in plans], numeric=False),
                Column("Time\nus", [figure(plan["time_us"]) for plan in plans]),
                Column("Plan", problem_names(exported), numeric=False, wraps=True),
            ]
        )
        say(f"Wrote {counted(len(plans), 'plan')} for {device.target} to {out}.")
        if kept:
            note(f"kept {counted(kept, 'earlier plan')} in {out}; --force keeps only the new ones")
        if device.emulated:
            source = ": the emulator checked their source" if check else ""
            note(f"these code objects have not run{source}")
    return worst([status, *chooser.statuses])
