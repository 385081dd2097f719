"""What `ckprof train` prints."""

from pathlib import Path
from typing import TYPE_CHECKING

from ckprof.profiler.io.reports.records import Record
from ckprof.profiler.io.reports.tables import Column, print_table
from ckprof.profiler.io.reports.terminal import say

if TYPE_CHECKING:
    from ckprof.profiler.select.learning.training import Outcome

_CHOOSERS = {
    "actor_critic": "actor_critic",
    "shipped": "The shipped model",
    "cost_model": "The cost model alone",
    "single_instance": "The best single instance",
}


def outcome_record(outcome: "Outcome", path: Path | None) -> Record:
    ranker, shares = outcome.ranker, outcome.shares
    return {
        "op": ranker.op,
        "device": ranker.device,
        "problems": ranker.problems,
        "networks": outcome.networks,
        **{key: shares[key]._asdict() if key in shares else None for key in _CHOOSERS},
        "model": path and str(path),
    }


def print_outcome(outcome: "Outcome", path: Path | None) -> None:
    ranker, shares = outcome.ranker, outcome.shares
    say(f"{ranker.op} on {ranker.device}", "bold")
    say(f"Share of the best speed on {ranker.problems} problems of {outcome.networks} networks,")
    say("each judged by a ranker that never saw its network:")
    keys = [key for key in _CHOOSERS if key in shares]
    figures = zip(*(shares[key] for key in keys), strict=True)
    headed = zip(("Mean", "10th percentile", "Worst"), figures, strict=True)
    columns = [Column(heading, [f"{each:.1%}" for each in values]) for heading, values in headed]
    print_table([Column("Chosen by", [_CHOOSERS[key] for key in keys], numeric=False), *columns])
    if outcome.rival:
        say(f"Not saved, as it does not beat {_CHOOSERS[outcome.rival].lower()}.")
    else:
        say(f"Saved as {path}")
