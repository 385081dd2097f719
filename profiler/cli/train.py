"""`ckprof train`."""

from collections import Counter
from itertools import groupby
from typing import Annotated

import typer

from ckprof.profiler.cli.options import Json
from ckprof.profiler.learning.ranker import SHIPPED_MODELS, own_models, ranker_in
from ckprof.profiler.reports.terminal import note, print_json
from ckprof.profiler.reports.training import outcome_record, print_outcome
from ckprof.profiler.store.database import Store
from ckprof.registry.errors import InputError
from ckprof.registry.operation import operation_named
from ckprof.registry.reading import counted


def train_command(
    op: Annotated[str | None, typer.Argument(metavar="OP", hidden=True)] = None,
    as_json: Json = False,
) -> None:
    """Fit actor_critic's ranker to the store.

    There is one for each operation, or only OP, on each model of GPU. It is judged on networks that
    it has not seen, and is kept only if it beats what selection would use without it. Training
    needs no GPU.
    """
    from ckprof.profiler.learning.samples import stored_samples
    from ckprof.profiler.learning.training import require_lightgbm, train

    wanted, store, trained = op and operation_named(op).name, Store(), 0
    contents = [row for row in store.contents() if wanted in (None, row[1])]
    timed = [row for row in contents if not row[0].startswith("emulated ")]
    if not timed:
        raise InputError(
            f"the store holds no times{f' of {wanted}' * bool(wanted)}"
            + ", as the emulator measures none" * bool(contents)
            + "; run `ckprof tune` on a GPU, or `ckprof store merge`"
        )
    require_lightgbm()
    for (device, name), rows in groupby(timed, key=lambda row: row[:2]):
        left_out: Counter[str] = Counter()
        samples = list(stored_samples(store, device, [key for *_, key in rows], left_out))
        for why, count in left_out.items():
            note(f"{name} on {device}: left out {counted(count, 'problem')}: {why}")
        try:
            outcome = train(samples, ranker_in(SHIPPED_MODELS, device, name))
        except InputError as error:
            note(f"{name} on {device}: {error}")
            continue
        trained += 1
        path = None if outcome.rival else outcome.ranker.save(own_models())
        if as_json:
            print_json(outcome_record(outcome, path))
        else:
            print_outcome(outcome, path)
    if not trained:
        raise InputError("no operation has enough times to train on; `ckprof tune` adds more")
