"""Turns a task into launches."""

from math import gcd
from typing import Literal, NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import INT32
from ckprof.registry.hardware.targets import KIB, Target
from ckprof.registry.mainloops.lines.launch import LineLaunch, Planes
from ckprof.registry.mainloops.lines.task import LineTask
from ckprof.registry.mainloops.lines.view import SIDES, LineView, mode
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector
from ckprof.registry.parts.workspace import Workspace

Schedule = Literal["registers", "shared", "cache", "split"]

# A thread adds its rounds one after the other, so this bounds the rounding error.
_MOST_ROUNDS = 512
# The threads of a row cover two sectors with each load, unless that needs more threads than this.
_LEAST_GROUP_BYTES, _ENOUGH_THREADS = 64, 8
# From this many blocks across the columns on, it hardly matters that the last has less to do.
_MOST_UNEVEN_TILES = 8
# An unaligned row must have this many vectors before its edges are worth a step of their own.
_LEAST_RAGGED_VECTORS = 32
# A row is spread over more threads before one of them loads more than this many full vectors.
_USUAL_ROW_LOADS = 4
_LEAST_SEGMENT = 32
# The offsets of padding are computed too, and a round of a block has less than this.
_PADDING_BYTES = 1024 * KIB
_MERGE_THREADS, _MERGE_THREADS_PER_LINE, _MERGE_LOADS = 256, 32, 8
# So few lines have many slices each, and get a whole block each in a merge.
_FEW_LINES = 128


class Slices(NamedTuple):
    """A launch that leaves `per_line` totals in the workspace for each line of `view`."""

    launch: LaunchPlan
    view: LineView
    per_line: int
    totals: Planes


class LineLoop(NamedTuple):
    """`LineInstance` describes the fields."""

    target: Target
    offset_bits: int
    schedule: Schedule = "split"
    threads: int = 256
    loads: int = 4
    row_bytes: int = 256
    oversubscription: int = 1
    cluster: int = 1

    def plan(self, task: LineTask, side: str = "result") -> ProgramPlan:
        """The launches of a task that has one result for each index of `side`."""
        if self.schedule != "split":
            return ProgramPlan((self._whole(task).plan(),))
        workspace = Workspace()
        slices = self.partial(task, workspace)
        if not task.written_bytes:
            return ProgramPlan(
                (slices.launch, self.merge(task, slices, side)), workspace.size_bytes
            )
        launches = (slices.launch, *self.finish(task, slices, workspace))
        return ProgramPlan(launches, workspace.size_bytes)

    def whole_with_columns(self, task: LineTask, workspace: Workspace) -> Slices:
        """One launch on rows in registers, which also totals each position over its rows."""
        launch = self._whole(task)._replace(sums_columns=True)
        totals = _planes(task, launch.blocks * task.view.length, workspace)
        columns = LineView(task.view.reduced, task.view.kept)
        return Slices(launch._replace(totals=totals).plan(), columns, launch.blocks, totals)

    def whole_with_segments(self, task: LineTask, workspace: Workspace) -> Slices | None:
        """One launch on the rows of a packed tensor, which also totals each of their segments.

        A segment lies along the fastest mode. Returns None if segments would be too short to pay.
        """
        launch, (fastest, *others) = self._whole(task), task.view.reduced
        lanes = gcd(fastest.extent // launch.vector, launch.threads_per_line, self.target.wave_size)
        if launch.columns or (size := lanes * launch.vector) < _LEAST_SEGMENT:
            return None
        segments = LineView((mode(fastest.extent // size, size), *others, *task.view.kept), ())
        totals = _planes(task, segments.lines, workspace)
        launch = launch._replace(segment_lanes=lanes, totals=totals)
        return Slices(launch.plan(), segments, 1, totals)

    def partial(self, task: LineTask, workspace: Workspace) -> Slices:
        refuse_unless(task.readings < 3, "cannot make a second reduction of a split line")
        task = self._folded(task)
        launch = self._sliced(self._tiled(task)._replace(stage="partial"))
        totals = _planes(task, launch.slices * task.view.lines, workspace)
        return Slices(launch._replace(totals=totals).plan(), task.view, launch.slices, totals)

    def finish(self, task: LineTask, slices: Slices, workspace: Workspace) -> list[LaunchPlan]:
        """The launches that follow `partial` if there is an elementwise pass."""
        totals = _planes(task, slices.view.slices(1, "result").lines, workspace)
        return [self.merge(task, slices, "result", totals), self.apply(task, totals)]

    def merge(self, task: LineTask, slices: Slices, side: str, totals: Planes = ()) -> LaunchPlan:
        """Its shape does not depend on the number of slices, so one binary serves every batch."""
        view = slices.view.slices(slices.per_line, side)
        merging = task._replace(
            view=view,
            inputs=slices.totals,
            reduce_instructions=4 * task.words,
            line_registers=0,
            element_registers=16,
        )
        self._require_reach(merging)
        threads_per_line = _MERGE_THREADS if view.lines <= _FEW_LINES else _MERGE_THREADS_PER_LINE
        vectors_per_thread = ceil_div(view.length, threads_per_line)
        shape = _MERGE_THREADS, True, 1, threads_per_line, _MERGE_LOADS, vectors_per_thread
        return LineLaunch(
            merging, self.target, self.offset_bits, *shape, "merge", totals=totals
        ).plan()

    def apply(self, task: LineTask, totals: Planes = ()) -> LaunchPlan:
        launch = self._tiled(self._folded(task))._replace(stage="apply", totals=totals)
        return self._sliced(launch).plan()

    def _folded(self, task: LineTask) -> LineTask:
        """Any number of columns gets whole vectors, and a few blocks across get equal shares."""
        across = self.row_bytes // task.dtype.bytes
        is_uneven = across < task.view.runs[0].extent < _MOST_UNEVEN_TILES * across
        unit = across if is_uneven else widest_vector(task.dtype)
        return task if task.uses_positions else task._replace(view=task.view.folded(unit))

    def _whole(self, task: LineTask) -> LineLaunch:
        assert self.schedule != "split"
        launch = self._tiled(task)._replace(held=self.schedule, slices=self.cluster)
        if self.cluster > 1:
            is_long = self._replace(cluster=1)._tiled(task).rounds > 1
            refuse_unless(is_long and bool(task.written_bytes), "has no use for a cluster here")
        if self.schedule == "registers":
            refuse_unless(launch.rounds == 1, "a line does not fit in its registers")
        if self.schedule == "shared":
            refuse_unless(bool(task.written_bytes), "has no use for shared memory in a single pass")
            refuse_unless(launch.rounds > 1, "leaves lines this short to registers")
        refuse_unless(launch.rounds <= _MOST_ROUNDS, "leaves lines this long to split instances")
        return launch

    def _require_reach(self, task: LineTask) -> None:
        refuse_unless(
            self.offset_bits == 64 or task.reach_bytes < 2**31 - _PADDING_BYTES,
            "needs 64-bit offsets",
        )

    def _tiled(self, task: LineTask) -> LineLaunch:
        """Enough threads to take a line in one round, or else as many as there are."""
        self._require_reach(task)
        view, widest = task.view, widest_vector(task.dtype)
        columns, vector = view.columns, view.widest_vector(widest)
        ragged = (
            vector < widest <= view.length // _LEAST_RAGGED_VECTORS
            and view.is_contiguous
            and not any(map(view.varies, SIDES[1:]))
        )
        vector = widest if ragged else vector
        vector_bytes = vector * task.dtype.bytes
        narrowness = 1 if vector_bytes == WIDEST_ACCESS_BYTES else 2
        usual_loads = most_loads = self.loads * narrowness
        if columns:
            vectors = view.length
            across = min(_power_of_two(view.lines // vector), self.row_bytes // vector_bytes)
            fewest, most = 1, max(self.threads // across, 1)
        else:
            vectors = view.length // vector
            fewest = min(
                _power_of_two(vectors), _LEAST_GROUP_BYTES // vector_bytes, _ENOUGH_THREADS
            )
            fewest, most = 2 * vector if ragged else fewest, self.threads
            usual_loads = min(most_loads, _USUAL_ROW_LOADS * narrowness)
        vectors = ceil_div(vectors, self.cluster)
        threads_per_line = min(max(_power_of_two(ceil_div(vectors, usual_loads)), fewest), most)
        vectors_per_thread = max(ceil_div(vectors, threads_per_line), 1)
        loads = min(vectors_per_thread, most_loads)
        if self.schedule == "shared":  # Its length is compiled in anyway, so rounds are evened out.
            loads = ceil_div(vectors_per_thread, ceil_div(vectors_per_thread, loads))
        shape = self.threads, columns, vector, threads_per_line, loads, vectors_per_thread
        return LineLaunch(task, self.target, self.offset_bits, *shape, ragged=ragged)

    def _sliced(self, launch: LineLaunch) -> LineLaunch:
        """As many slices as fill the card without leaving a few blocks over."""
        wanted = max(launch.resident_on_card * self.oversubscription // launch.tiles, 1)
        rounds = min(ceil_div(launch.rounds, wanted), _MOST_ROUNDS)
        return launch._replace(
            vectors_per_thread=rounds * launch.loads, slices=ceil_div(launch.rounds, rounds)
        )


def _planes(task: LineTask, size: int, workspace: Workspace) -> Planes:
    return tuple(workspace.take(INT32, size) for _ in range(task.words))


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
