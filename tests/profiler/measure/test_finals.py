"""Who is timed again, and who is blamed when the last round fails."""

from ckprof.profiler.measure.bench import Bench, Task
from ckprof.profiler.measure.finals import Entry, Finals
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import Result, Timing
from ckprof.profiler.measure.timing import InvalidTimeError
from ckprof.profiler.torch.peers import pytorch_peer
from ckprof.registry.errors import DeviceError, UnsupportedError
from tests.profiler.measure.flawed import Flawed, pointwise

FAULT = DeviceError("illegal address")


class Scripted:
    """A worker for which a candidate's executable is its thorough time, or its failure."""

    def __init__(self, peer):
        self.peer, self.races = peer, []

    def call(self, task, method, *arguments, deadline_s):
        if method is Bench.start_peer:
            if isinstance(self.peer, UnsupportedError):
                raise self.peer
            return "library"
        field = arguments[0] + [self.peer] * len(arguments[1])
        self.races.append(field)
        if FAULT in field:
            raise FAULT
        return [
            each if isinstance(each, Exception) else Timing(each, 0.01, 10, True) for each in field
        ]


def finals(*brief_and_thorough, peer=None):
    entries = [
        Entry(Result(Flawed(), 1, "ok", timing=Timing(brief_us, 0.01, 4, True)), thorough)
        for brief_us, thorough in brief_and_thorough
    ]
    worker = Scripted(peer)
    task = Task(pointwise(), Options(peer=pytorch_peer if peer is not None else None))
    [peer_result] = Finals(worker, task, deadline_s=1).run(entries) or [None]
    return [entry.result for entry in entries], peer_result, worker.races


def test_close_candidates_and_the_peer_race_together_and_ties_are_marked():
    results, peer, races = finals((100, 104), (105, 100), (106, 100.5), (200, 1), peer=150)
    assert races == [[104, 100, 100.5, 150]]
    assert [result.time_us for result in results] == [104, 100, 100.5, 200]
    assert [result.tied for result in results] == [False, False, True, False]
    assert (peer.name, peer.timing.time_us) == ("library", 150)


def test_a_brief_time_never_wins():
    results, _, races = finals((100, 130), (120, 156))
    assert races == [[130], [130, 156]]
    assert [result.time_us for result in results] == [130, 156]


def test_only_the_finalist_that_faults_is_blamed():
    results, peer, _ = finals((100, FAULT), (101, 102), peer=150)
    assert [(result.status, result.time_us) for result in results] == [("fault", None), ("ok", 102)]
    assert peer.timing.time_us == 150


def test_an_invalid_time_hands_the_lead_to_the_next():
    results, _, _ = finals((10, InvalidTimeError("too fast")), (100, 101))
    assert [(result.status, result.time_us) for result in results] == [("fault", None), ("ok", 101)]


def test_a_peer_that_fails_costs_no_candidate():
    for failure in (FAULT, UnsupportedError("no such layer"), InvalidTimeError("too fast")):
        [result], peer, _ = finals((100, 101), peer=failure)
        assert (result.status, result.time_us) == ("ok", 101)
        assert (peer.timing, peer.reason) == (None, str(failure))
