"""Times all candidates of a problem in a fraction of a second, in a process of its own.

The method is the profiler's: graphs of calls on random data, which go round more buffers than the
cache holds. The speed comes from what is left out. Nothing is checked, memory serves one problem
after another, and only the candidates near the best are timed more than roughly.
"""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from math import ceil

import numpy as np

from ckprof.profiler.measure.timing import QUICK, Timer, sets_needed
from ckprof.profiler.runtime.devices.base import DeviceInfo, Gpu
from ckprof.profiler.runtime.devices.discovery import open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.arithmetic import round_up
from ckprof.registry.core.cost import estimate_us
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.problem import Problem
from ckprof.registry.hardware.dtypes import DType

_ROUGH_US = 50
_LONG_US = 500
"""A sample this long is hardly slower for being the first replay of its graph."""
_HOPELESS, _CLOSE = 2, 1.3
_ALIGNMENT = 512
_LEAST_POOL_BYTES = 2**30
_NOISE_BYTES = 2**22

Replay = Callable[[], None]
Addresses = dict[str, int]


class Stopwatch:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._stream = gpu, gpu.create_stream()
        self._intervals_us = Timer(gpu, self._stream, 1, True, 0).intervals_us
        self._pools: dict[DType | None, tuple[int, int]] = {}

    def times_us(self, problem: Problem, executables: Sequence[Executable]) -> list[float]:
        sets = self._sets(problem, max(each.program.workspace_bytes for each in executables))
        loaded = [Loaded(self._gpu, each) for each in executables]
        estimates_us = [estimate_us(each.program, self._gpu.info.target) for each in executables]
        times_us = self._roughly(loaded, estimates_us, sets)
        close = [i for i, time_us in enumerate(times_us) if time_us < _CLOSE * min(times_us)]
        closely_us = self._closely([loaded[index] for index in close], min(times_us), sets)
        for index, time_us in zip(close, closely_us, strict=True):
            times_us[index] = time_us
        return times_us

    def _roughly(
        self, loaded: Sequence[Loaded], estimates_us: Sequence[float], sets: list[Addresses]
    ) -> list[float]:
        """The least of three short samples. One is enough if it is long and hopeless, and the
        estimate agrees: a stall of the host can make any one sample long.
        """
        turns, calls = cycle(sets), [ceil(_ROUGH_US / each_us) for each_us in estimates_us]
        with ExitStack() as cleanup:
            graphs = [
                self._graph(each, islice(turns, count), cleanup)
                for each, count in zip(loaded, calls, strict=True)
            ]
            samples_us = np.array(self._intervals_us(graphs[:1], graphs))
            for _ in range(2):
                hopes_us = np.minimum(samples_us / calls, estimates_us)
                hopeful = hopes_us < _HOPELESS * min(samples_us / calls)
                [due] = np.nonzero(hopeful | (samples_us < _LONG_US))
                again = [graphs[index] for index in due]
                samples_us[due] = np.minimum(samples_us[due], self._intervals_us(again[-1:], again))
        return list((samples_us / calls).tolist())

    def _closely(
        self, loaded: Sequence[Loaded], best_us: float, sets: list[Addresses]
    ) -> list[float]:
        """Medians over rounds in which the candidates take turns. The first round is not timed."""
        turns, calls = cycle(sets), ceil(QUICK.sample_us / best_us)
        with ExitStack() as cleanup:
            graphs = [self._graph(each, islice(turns, calls), cleanup) for each in loaded]
            # A round must end on the last set, or the next round would find its data in the cache.
            if rest := -len(loaded) * calls % len(sets):
                graphs.append(self._graph(loaded[0], islice(turns, rest), cleanup))
            samples_us = self._intervals_us(graphs, graphs * QUICK.batch)
        return [statistics.median(samples_us[i :: len(graphs)]) / calls for i in range(len(loaded))]

    def _graph(self, loaded: Loaded, sets: Iterator[Addresses], cleanup: ExitStack) -> Replay:
        def enqueue() -> None:
            for addresses in sets:
                loaded.enqueue(addresses, self._stream)

        graph = self._gpu.capture(self._stream, enqueue)
        cleanup.callback(self._gpu.destroy_graph, graph)
        return partial(self._gpu.replay, graph, self._stream)

    def _sets(self, problem: Problem, workspace_bytes: int) -> list[Addresses]:
        """Inputs lie in the pool of their type, which nothing writes to."""
        tensors = problem.tensors
        sizes = {name: round_up(each.span_bytes, _ALIGNMENT) for name, each in tensors.items()}
        count = sets_needed(sum(sizes.values()), self._gpu.info.target.card.cache_bytes)
        sizes[WORKSPACE] = 0
        pools = {name: each.element for name, each in problem.inputs.items()}
        used: Counter[DType | None] = Counter()
        offsets = {}
        for name, size in sizes.items():
            offsets[name] = used[pools.get(name)]
            used[pools.get(name)] += count * size
        used[None] += workspace_bytes
        starts = {dtype: self._pool(dtype, size) for dtype, size in used.items()}
        return [
            {name: starts[pools.get(name)] + offsets[name] + i * sizes[name] for name in sizes}
            for i in range(count)
        ]

    def _pool(self, dtype: DType | None, size_bytes: int) -> int:
        """A pool of random numbers. A card that multiplies zeros would run at a higher clock."""
        gpu, (address, held_bytes) = self._gpu, self._pools.get(dtype, (0, -1))
        if held_bytes < size_bytes:
            if address:
                gpu.free(address)
            held_bytes = max(1 << size_bytes.bit_length(), _LEAST_POOL_BYTES)
            self._pools[dtype] = (address := gpu.allocate(held_bytes)), held_bytes
            if dtype:
                noise = np.random.default_rng(0).uniform(-1, 1, _NOISE_BYTES // dtype.bytes)
                gpu.upload(address, (noise * (127 if dtype.is_integer else 1)).astype(dtype.numpy))
                filled = _NOISE_BYTES
                while filled < held_bytes:
                    gpu.copy(address + filled, address, filled, self._stream)
                    filled *= 2
        return address


class Service:
    """What a `Child` holds. It keeps one stopwatch, and with it the memory, between problems."""

    _stopwatch: Stopwatch | None = None

    def times_us(
        self, device: DeviceInfo, problem: Problem, executables: Sequence[Executable]
    ) -> list[float]:
        gpu = open_device(device)
        assert isinstance(gpu, Gpu)
        self._stopwatch = self._stopwatch or Stopwatch(gpu)
        return self._stopwatch.times_us(problem, executables)
