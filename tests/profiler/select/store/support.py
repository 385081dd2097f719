"""A GPU whose kernels compile for the emulator, and whose times and failures a test dictates."""

from dataclasses import replace

from ckprof.profiler.measure.bench import Bench
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.profiling import Profiler
from ckprof.profiler.select.selection import Selector
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.records import Record
from tests.profiler.measure.flawed import Flawed, pointwise

EMULATOR = describe("emu:sm_80")
GPU = replace(EMULATOR, name="test card", emulated=False)
PROBLEM = pointwise()
INSTANCES = [Flawed(cost=cost) for cost in (1, 2, 3)]


class Scripted:
    """A worker. It knows a candidate by its `cost`; the estimates' order is 1, 2, 3."""

    def __init__(self):
        self.outcomes = {1: 30.0, 2: 10.0, 3: 20.0}
        self.cold, self.emulated = True, False
        self.trials, self.finals = [], 0
        self.after_trial = lambda: None

    def call(self, task, method, *arguments, deadline_s):
        if method is Bench.final:
            self.finals += 1
            return list(map(self._timing, arguments[0]))
        if method is Bench.trial:
            self.trials.append((task.problem.n, _cost(arguments[0])))
            self.after_trial()
            timing = self._timing(arguments[0])
            return timing if task.options.time and not self.emulated else None, None
        return None

    def _timing(self, executable):
        if isinstance(outcome := self.outcomes.get(_cost(executable), 99.0), BaseException):
            raise outcome
        return Timing(outcome, 0.01, 10, self.cold)

    def start(self, *task):
        pass

    set_up = release = close = start


def _cost(executable):
    return round(executable.program.launches[0].work.memory_bytes / 1e8)


def run(problem=PROBLEM, instances=INSTANCES, device=GPU, searched=True, **options):
    with Profiler(device) as profiler:
        options = Options(searched=searched, resources=False, **options)
        return profiler.profile(problem, instances, options)


def choose(problem=PROBLEM, instances=INSTANCES, device=GPU, limits=None, check=False, **how):
    """The chosen instance's cost, the source, and all that the selector had to say."""
    selector = Selector(problem, instances, device, limits)
    [*_, choice], _ = selector.choose(check=check, **how)
    return (
        choice.candidate.instance.cost,
        choice.source,
        " ".join(selector.notes + selector.warnings),
    )


def stored():
    return list(map(Record.model_validate_json, Store().lines()))
