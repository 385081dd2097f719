"""What a worker does with one problem: check candidates, and time them on rotating buffers."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from ckprof.profiler.measure.checking.case import addresses_of
from ckprof.profiler.measure.checking.checker import Checker, WrongError
from ckprof.profiler.measure.checking.device_case import Kit
from ckprof.profiler.measure.checking.memory import Arena, Region
from ckprof.profiler.measure.checking.tolerance import (
    EXACT,
    Tolerance,
    bounded_tolerance,
    typical_output,
)
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.peer import Peer
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.measure.timing import (
    BRIEF,
    QUICK,
    THOROUGH,
    Capture,
    InvalidTimeError,
    Timer,
    sets_needed,
)
from ckprof.profiler.runtime.devices.base import Counts, Device, Gpu
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.core.cost import arithmetic_us, floor_us
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import OutOfMemoryError, UnsupportedError

# The peer may use transforms that round more than a plain sum. Its check only shows that it was
# given the same problem.
_PEER_ERROR = 0.05
_PEER_SLACK = 3


@dataclass(frozen=True)
class Task:
    """What a worker needs to set a problem up."""

    problem: Problem
    options: Options
    kit: Kit | None = None
    """Present if the check is to stay on the device."""


class Bench:
    """One problem's data on one device."""

    def __init__(self, device: Device, stream: int, task: Task) -> None:
        problem, options = task.problem, task.options
        self._device, self._stream, self._problem = device, stream, problem
        self._effort = QUICK if options.quick else BRIEF
        self._arena = Arena(device, stream)
        self._open_peer = options.peer
        self._peers: dict[int, Peer] = {}
        try:
            self._checker = Checker(self._arena, problem, options.seed, task.kit, options.verify)
        except OutOfMemoryError:
            self._arena.close()
            raise
        self._sets = [{**self._checker.real.inputs, **self._checker.outputs}]
        self._in_place = problem.inputs.keys() & problem.outputs.keys()
        self._timer = None
        if options.time and isinstance(device, Gpu):
            self._timer = self._rotate(device, hot_cache=options.hot_cache)

    def close(self) -> None:
        while self._peers:
            self._peers.popitem()[1].close()
        self._arena.close()

    def trial(self, executable: Executable, best_us: float) -> tuple[Timing | None, Counts | None]:
        """Check a candidate, and time it briefly."""
        with ExitStack() as cleanup:
            loaded = Loaded(self._device, executable)
            workspace = self._workspace(executable, cleanup)
            self._device.take_counts()
            self._checker.run(loaded, self._checker.real, workspace)
            counts = self._device.take_counts()
            for case in self._checker.cases:
                if case is not self._checker.real:
                    self._checker.run(loaded, case, workspace)
                self._checker.judge(case, workspace)
            if not self._timer:
                return None, counts
            capture = self._capture(loaded, workspace, cleanup)
            contender = self._timer.enter(capture, self._effort)
            [timing] = self._timer.race([contender], self._effort, best_us)
            if self._in_place:
                self._checker.poison_outputs()
                capture([0])()
            self._judge_after_timing(workspace)
            if isinstance(timing, InvalidTimeError):
                raise timing
            return timing, counts

    def final(
        self, executables: Sequence[Executable], peers: Sequence[int]
    ) -> list[Timing | InvalidTimeError]:
        """Time the finalists and the peers thoroughly, taking turns. The peers' times come last."""
        assert self._timer
        with ExitStack() as cleanup:
            workspaces = [self._workspace(executable, cleanup) for executable in executables]
            captures = [
                self._capture(Loaded(self._device, executable), workspace, cleanup)
                for executable, workspace in zip(executables, workspaces, strict=True)
            ]
            captures += [self._peers[number].capture for number in peers]
            contenders = [self._timer.enter(capture, THOROUGH) for capture in captures]
            timings = self._timer.race(contenders, THOROUGH)
            # The finalists share their outputs. So each runs once more and is checked, with the
            # workspace that all its timed runs have used.
            for capture, workspace in zip(captures, workspaces, strict=False):
                self._checker.poison_outputs()
                capture([0])()
                self._judge_after_timing(workspace)
            return timings

    def empty_launch_us(self, executable: Executable) -> float | None:
        """The time of a kernel that does nothing, by the same method."""
        assert isinstance(self._device, Gpu)
        timer = Timer(self._device, self._stream, sets=1, cold=False, floor_us=0)
        with ExitStack() as cleanup, suppress(InvalidTimeError):
            capture = self._capture(Loaded(self._device, executable), Region(0, 0), cleanup)
            [timing] = timer.race([timer.enter(capture, BRIEF)], BRIEF)
            return timing.time_us if isinstance(timing, Timing) else None
        return None

    def start_peer(self, number: int) -> str:
        """Open a peer, let it tune itself, check its answer, and return its name."""
        assert self._open_peer
        self._checker.poison_outputs()
        try:
            peer = self._open_peer(
                self._problem, self._device.info, self._stream, self._sets, number
            )
            self._peers[number] = peer
            peer.write_outputs()
        except RuntimeError as error:
            raise UnsupportedError(f"PyTorch failed: {str(error).splitlines()[0]}") from None
        typical = self._problem.fused.bound(typical_output(self._problem), 1).size
        tolerance = Tolerance(_PEER_ERROR * typical, _PEER_ERROR)
        if all(tensor.element.is_integer for tensor in self._problem.outputs.values()):
            tolerance = EXACT
        is_judged = self._checker.cases and peer.same_answer
        for name, output in self._checker.outputs.items() if is_judged else ():
            if self._checker.real.bounded_reference:
                tolerance = bounded_tolerance(self._problem.outputs[name].element, _PEER_SLACK)
            if reason := self._checker.real.mismatch(name, output, tolerance):
                raise WrongError(f"{peer.name} gave another answer: {reason}")
        return peer.name

    def _rotate(self, gpu: Gpu, *, hot_cache: bool) -> Timer:
        """Add copies of the checked buffers until they do not all fit in the cache."""
        [first] = self._sets
        set_bytes = sum(region.size_bytes for region in first.values())
        cache_bytes = gpu.info.target.card.cache_bytes
        count = 1 if hot_cache else sets_needed(set_bytes, cache_bytes)
        for _ in range(count - 1):
            copies = {
                name: self._arena.allocate(region.size_bytes) for name, region in first.items()
            }
            for name, region in self._checker.real.inputs.items():
                gpu.copy(copies[name].address, region.address, region.size_bytes, self._stream)
            self._sets.append(copies)
        cold = count * set_bytes > cache_bytes
        # Data that stays in the cache arrives faster than the memory could deliver it.
        floor = (arithmetic_us if hot_cache else floor_us)(self._problem, gpu.info.target)
        return Timer(gpu, self._stream, count, cold, floor, self._restore)

    def _restore(self) -> None:
        """Reset the tensors that are updated in place, which would drift from the checked data."""
        for regions in self._sets:
            for name in self._in_place:
                self._arena.copy(regions[name], self._checker.real.inputs[name])

    def _workspace(self, executable: Executable, cleanup: ExitStack) -> Region:
        arena = cleanup.enter_context(Arena(self._device, self._stream))
        return arena.allocate(executable.program.workspace_bytes)

    def _capture(self, loaded: Loaded, workspace: Region, cleanup: ExitStack) -> Capture:
        gpu = self._device
        assert isinstance(gpu, Gpu)

        def capture(indices: Sequence[int]) -> Callable[[], None]:
            def enqueue() -> None:
                for index in indices:
                    regions = {**self._sets[index], WORKSPACE: workspace}
                    loaded.enqueue(addresses_of(regions), self._stream)

            graph = gpu.capture(self._stream, enqueue)
            cleanup.callback(gpu.destroy_graph, graph)
            return partial(gpu.replay, graph, self._stream)

        return capture

    def _judge_after_timing(self, workspace: Region) -> None:
        self._device.synchronize(self._stream)
        if self._checker.cases:
            self._checker.judge(self._checker.real, workspace, when="after timing, ")
