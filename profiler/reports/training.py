"""What `ckprof train` prints."""

from pathlib import Path
from typing import TYPE_CHECKING

from ckprof.profiler.reports.records import Record
from ckprof.profiler.reports.tables import Column, print_table
from ckprof.profiler.reports.terminal import say

if TYPE_CHECKING:
    from ckprof.profiler.learning.training import Outcome

_CHOOSERS = {
    "actor_critic": "actor_critic",
    "cost_model": "Cost model alone",
    "single_instance": "Best single instance",
}


def outcome_record(outcome: "Outcome", path: Path | None) -> Record:
    ranker = outcome.ranker
    return {
        "op": ranker.op,
        "device": ranker.device,
        "problems": ranker.problems,
        "networks": outcome.networks,
        **{key: getattr(outcome, key)._asdict() for key in _CHOOSERS},
        "model": path and str(path),
    }


def print_outcome(outcome: "Outcome", path: Path | None) -> None:
    ranker = outcome.ranker
    say(f"{ranker.op} on {ranker.device}", "bold")
    say(f"Share of the best speed on {ranker.problems} problems of {outcome.networks} networks,")
    say("each judged by a ranker that never saw its network:")
    figures = zip(*(getattr(outcome, key) for key in _CHOOSERS), strict=True)
    headed = zip(("Mean", "10th percentile", "Worst"), figures, strict=True)
    columns = [Column(heading, [f"{each:.1%}" for each in shares]) for heading, shares in headed]
    print_table([Column("Chosen by", list(_CHOOSERS.values()), numeric=False), *columns])
    say(f"Saved as {path}" if path else "Not saved, as it does not beat the cost model.")
