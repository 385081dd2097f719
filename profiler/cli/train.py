"""`ckprof train`."""

import os
import stat
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from ckprof.profiler.cli.options import Force, Json
from ckprof.profiler.cli.status import Exit, reported, worst
from ckprof.profiler.cli.store import merge_file
from ckprof.profiler.io.outputs import refusal
from ckprof.profiler.io.reports.terminal import note, print_json
from ckprof.profiler.io.reports.training import outcome_record, print_outcome
from ckprof.profiler.select.learning.ranker import (
    SHIPPED_MODELS,
    NewerModelError,
    Ranker,
    own_models,
    ranker_in,
)
from ckprof.profiler.select.store.database import Store
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.errors import InputError
from ckprof.registry.reading import counted


def train_command(
    op: Annotated[str | None, typer.Argument(metavar="OP", hidden=True)] = None,
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="First merge this report of selftest, or this export, into the store. Repeatable.",
        ),
    ] = None,
    as_json: Json = False,
    force: Force = False,
) -> Exit:
    """Fit actor_critic's ranker to the store.

    There is one for each operation, or only OP, on each model of GPU. It is judged on networks that
    it has not seen, and is kept only if it beats what selection would use without it. Training
    needs no GPU.
    """
    from ckprof.profiler.select.learning.samples import stored_samples
    from ckprof.profiler.select.learning.training import require_lightgbm, train

    wanted, store, trained = op and operation_named(op).name, Store(), 0
    if (merged := worst([merge_file(name, note) for name in sources or ()])) != Exit.FINE:
        return merged
    contents = [row for row in store.contents() if wanted in (None, row[1])]
    timed = [row for row in contents if not row[0].startswith("emulated ")]
    if not timed:
        raise InputError(
            f"the store holds no times{f' of {wanted}' * bool(wanted)}"
            + ", as the emulator measures none" * bool(contents)
            + "; run `ckprof tune` on a GPU, or `ckprof store merge`"
        )
    require_lightgbm()
    refused = []
    for (device, name), rows in groupby(timed, key=lambda row: row[:2]):
        left_out: Counter[str] = Counter()
        samples = list(stored_samples(store, device, [key for *_, key in rows], left_out))
        for why, count in left_out.items():
            note(f"{name} on {device}: left out {counted(count, 'problem')}: {why}")
        if samples and not force and (loss := _loss(device, name, len(samples))):
            refused.append(reported(refusal(f"your ranker for {name} on {device}", loss)))
            continue
        try:
            outcome = train(samples, ranker_in(SHIPPED_MODELS, device, name))
        except InputError as error:
            note(f"{name} on {device}: {error}")
            continue
        trained += 1
        path = None if outcome.rival else _save(outcome.ranker)
        if as_json:
            print_json(outcome_record(outcome, path))
        else:
            print_outcome(outcome, path)
    if not trained and not refused:
        raise InputError("no operation has enough times to train on; `ckprof tune` adds more")
    return worst(refused)


def _loss(device: str, op: str, problems: int) -> str | None:
    """Say what replacing a ranker would lose. One fitted to more data cannot be refitted."""
    try:
        earlier = ranker_in(own_models(), device, op)
    except NewerModelError:
        return None  # Saving refuses to replace it, even with --force.
    except InputError:
        return f"in {own_models()} is damaged, or is some other file"
    if earlier and earlier.problems > problems:
        return f"was fitted to {earlier.problems} problems, and the store has only {problems}"
    return None


def _save(ranker: Ranker) -> Path:
    """Whatever the umask, the file is not writable by everyone, or it would never be loaded."""
    umask = os.umask(0o077)
    try:
        os.umask(umask | stat.S_IWOTH)
        return ranker.save(own_models())
    finally:
        os.umask(umask)
