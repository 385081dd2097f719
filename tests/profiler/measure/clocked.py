"""A GPU whose kernels run on the emulator, and whose clock says what the test wants."""

from dataclasses import replace
from functools import partial

from ckprof.profiler.runtime.devices.base import Gpu
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.runtime.devices.emu import Emulator


class Clock:
    """An event is the value of `now_us` when it was recorded."""

    now_us = 0.0

    def record(self, stream):
        return self.now_us

    def elapsed_us(self, start, end):
        return end - start

    def destroy_event(self, event):
        pass


class Clocked(Clock, Emulator, Gpu):
    def __init__(self, cache_bytes=4096, launch_us=200.0):
        info = describe("emu:sm_80")
        card = info.target.card.model_copy(update={"cache_bytes": cache_bytes})
        super().__init__(replace(info, target=info.target.model_copy(update={"card": card})))
        self.launch_us = launch_us
        self.replayed = []
        """The argument of every launch that a graph made."""
        self.graphs = []
        self.graph_memory = {}
        self._captured = None

    def launch(self, function, launch, argument, stream=0):
        if self._captured is None:
            super().launch(function, launch, argument, stream)
        else:
            self._captured.append((partial(super().launch, function, launch, argument), argument))

    def allocate(self, size_bytes):
        assert self._captured is None, "allocated during a capture"
        return super().allocate(size_bytes)

    def allocate_in_order(self, size_bytes, stream):
        assert self._captured is not None, "only a graph should allocate in its stream's order"
        self.graph_memory[address := super().allocate(size_bytes)] = "allocated"
        return address

    def free_in_order(self, address, stream):
        self.graph_memory[address] = "freed by its graph"

    def create_stream(self):
        return 1

    def is_capturing(self, stream):
        return self._captured is not None

    def capture(self, stream, enqueue):
        self._captured = graph = []
        try:
            enqueue()
        finally:
            self._captured = None
        self.graphs.append(graph)
        return graph

    def replay(self, graph, stream):
        for run, argument in graph:
            run()
            self.replayed.append(argument)
            self.now_us += self.launch_us

    def destroy_graph(self, graph):
        self.graphs.remove(graph)
