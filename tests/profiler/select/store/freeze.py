"""Writes the samples in `released/`: `python -m tests.profiler.select.store.freeze FOLDER MODEL`.

A release that changes a format adds a folder. Those of earlier releases are never written again.
"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import ckprof
from ckprof.profiler.measure.finals import Entry
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.learning.forest import Forest
from ckprof.profiler.select.learning.ranker import Ranker
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.journal import Journal
from ckprof.profiler.select.store.races import Races
from ckprof.registry.catalog.operations import operations
from tests.profiler.select.store.support import GPU

TIMING = Timing(12.5, 0.01, 10, cold=True)
"""Made up, as is the card."""


def probe(forest):
    """Its predictions for a fixed table of features."""
    cells = np.arange(8 * len(forest.names)).reshape(8, -1)
    return forest.predict(2.0 ** (cells * 7 % 23 - 6)).tolist()


def _fill_store():
    """One pass for each operation, one failure, and one race."""
    journal = Journal(GPU, compiler_for(GPU))
    for operation in operations():
        problem, journal.label = operation.example, "sample"
        offered = ckprof.instances(operation.name, GPU.target.name)
        for best in shortlist(problem, offered, GPU.target, Options(top=1))[0]:
            passed = Entry(replace(best.result, status="ok", timing=TIMING), thorough=True)
            journal.add(problem, problem, best.program, passed, searched=True)
            last = problem, best
    problem, best = last
    failed = Entry(replace(best.result, status="fault", reason="an illegal address"))
    journal.add(problem, problem, best.program, failed, searched=False)
    Races().add_timings("sample", [TIMING])


def _first_trees(forest, count=3):
    end = forest.roots[count]
    kept = {"features": forest.features[:end], "numbers": forest.numbers[:end]}
    kept |= {"roots": forest.roots[:count], "children": forest.children[: 2 * end]}
    return Forest(**{**dict(forest), **kept})


def freeze(folder, model):
    folder.mkdir(parents=True)
    with TemporaryDirectory() as home, patch.dict(os.environ, CKPROF_HOME=home):
        with patch("platform.release", lambda: "6"):
            _fill_store()
        (folder / "store.sqlite").write_bytes(Store().path.read_bytes())
        (folder / "export.jsonl").write_text("".join(f"{line}\n" for line in Store().lines()))
    whole = Ranker.model_validate_json(model.read_text())
    small = {"scout": _first_trees(whole.scout), "critic": _first_trees(whole.critic)}
    whole.model_copy(update={"device": "test card", **small}).save(folder / "models")
    predictions = {name: probe(forest) for name, forest in small.items()}
    (folder / "predictions.json").write_text(json.dumps(predictions) + "\n")


if __name__ == "__main__":
    freeze(*map(Path, sys.argv[1:]))
