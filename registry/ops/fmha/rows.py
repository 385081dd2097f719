"""The launches of `kernels/attention/rows.hpp`, and the fp32 tensors between launches."""

from collections.abc import Mapping
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import WORKSPACE, Buffer, Config, Runtime, Value, Work
from ckprof.registry.core.planning import LaunchPlan, members
from ckprof.registry.core.problem import Tensor
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.ops.fmha.geometry import geometry, head_strides, input_buffer
from ckprof.registry.ops.fmha.problem import Attention, BackwardAttention, ForwardAttention
from ckprof.registry.parts.split_k import split_choices
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace

_HEADER = "attention/rows.hpp"
_THREADS, _LANES = 128, 16
# See `combine_slices` in the header. A lane loads this many slices together, and a row has at most
# that many lanes along the slices, and that many lanes in all.
_LANE_SLICES, _MOST_SLICE_LANES, _MOST_ROW_LANES = 4, 16, 512
_MOST_SLICES, _FEWEST_STEPS = 128, 4


class Rows(NamedTuple):
    """A tensor whose first axes are batch, head and row, with its buffer's name and its offset.

    If it has five axes, the columns are cut into panels, and the last two axes are the panel and
    the column within it.
    """

    name: str
    tensor: Tensor
    offset: int = 0

    @classmethod
    def of(cls, problem: Attention, name: str) -> "Rows":
        return cls(name, problem.inputs.get(name) or problem.outputs[name])

    @property
    def dense_bytes(self) -> int:
        """The size of its elements, without the gaps between them."""
        return self.tensor.size * self.tensor.element.bytes

    def column(self, index: int) -> "Rows":
        """One element of each row."""
        name, tensor, offset = self
        return Rows(
            name, Tensor(tensor.shape[:3], tensor.strides[:3], tensor.element), offset + index
        )

    def config(self) -> Config:
        name, tensor, offset = self
        buffer = Buffer(name, tensor.element, tensor.span, offset)
        config = {**head_strides(name, tensor), "data": buffer}
        if len(tensor.shape) < 5:
            return {**config, "panel": None}
        panel, stride = tensor.shape[4], Runtime(tensor.strides[3], "int64")
        return {**config, "panel": panel, "row_stride": panel, "panel_stride": stride}


_Members = Mapping[str, Rows | None]


def allocate_rows(workspace: Workspace, *shape: int, slices: int = 1) -> Rows:
    """Allocate an fp32 tensor in the workspace. Its slices are stacked along the batch axis."""
    tensor = Tensor.packed((shape[0] * slices, *shape[1:]), FP32)
    return Rows(WORKSPACE, tensor, workspace.take(FP32, tensor.size).offset)


def allocate_panels(
    workspace: Workspace, batch: int, heads: int, rows: int, size: int, panel: int
) -> Rows:
    """Allocate an fp32 tensor in panels, so that a wave's lanes write to adjacent addresses."""
    taken = allocate_rows(workspace, batch, heads, size // panel, rows, panel)
    first, second, of_panel, of_row, _ = taken.tensor.strides
    shape = (batch, heads, rows, size // panel, panel)
    return taken._replace(tensor=Tensor(shape, (first, second, of_row, of_panel, 1), FP32))


def slice_counts(blocks: int, steps: int, active_blocks: int, decodes: bool) -> tuple[int, ...]:
    """The values of split-K to try. Even the default splits until the card is full.

    Decoding is bound by latency, so there a slice may be a single step.
    """
    fewest = 1 if decodes else _FEWEST_STEPS
    steps = min(steps, _MOST_SLICES * fewest)
    return split_choices(blocks, steps, active_blocks, fewest_steps=fewest, fills_first=True)


def allocate_slices(
    workspace: Workspace, problem: ForwardAttention, slices: int
) -> dict[str, Rows]:
    """Allocate each slice's `o` and `lse`, and with an added bias its `remainders`."""
    shape = problem.outputs["o"].shape
    shapes = {"o": shape, "lse": shape[:3]}
    if problem.bias == "added":
        shapes["remainders"] = shape[:3]
    return {name: allocate_rows(workspace, *it, slices=slices) for name, it in shapes.items()}


def combine_slices(
    problem: ForwardAttention, partial: dict[str, Rows], slices: int
) -> tuple[LaunchPlan, ...]:
    """`partial` comes from `allocate_slices`."""
    tensors = {
        "partial_o": partial["o"],
        "partial_lse": partial["lse"],
        "o": Rows.of(problem, "o"),
        "remainders": partial.get("remainders"),
        "lse": Rows.of(problem, "lse") if problem.lse else None,
    }
    vector = widest_vector(FP32, problem.d_v, *problem.head_strides)
    column_lanes = _power_of_two_from(problem.d_v // vector)
    wanted = _power_of_two_from(ceil_div(slices, _LANE_SLICES))
    slice_lanes = min(wanted, _MOST_SLICE_LANES, _MOST_ROW_LANES // column_lanes)
    return _over_rows(
        "combine_slices",
        problem,
        "o",
        vector,
        tensors,
        column_lanes * slice_lanes,
        round_trips=ceil_div(slices, slice_lanes * _LANE_SLICES),
        slices=Runtime(slices),
        slice_lanes=slice_lanes,
        lane_slices=_LANE_SLICES,
    )


def _power_of_two_from(least: int) -> int:
    return 1 << (least - 1).bit_length()


def sink_gradient(problem: BackwardAttention) -> Config | None:
    """The argument of `store_sink_gradient`, or None if the problem has no sink logit."""
    if not problem.sink_logit:
        return None
    gradient = problem.outputs["dsink_logits"].buffer("dsink_logits")
    return {"logits": input_buffer(problem, "sink_logits"), "gradient": gradient}


def prepare_gradients(
    problem: BackwardAttention, statistics: Rows, cleared: Rows | None
) -> tuple[LaunchPlan, ...]:
    """Fill `statistics` for each query, and zero `cleared`, in which atomics will sum dQ."""
    saved = {key: Rows.of(problem, key.replace("_", "")) for key in ("o", "d_o", "lse")}
    tensors = {**saved, "statistics": statistics, "cleared": cleared}
    vector = widest_vector(problem.dtype, problem.d_v, *problem.head_strides)
    return _over_rows(
        "prepare_gradients",
        problem,
        "o",
        vector,
        tensors,
        cleared_size=Runtime(problem.d),
        statistics_count=statistics.tensor.shape[3],
        adds_bias=problem.bias == "added",
        sinks=sink_gradient(problem),
    )


def round_gradient(
    problem: BackwardAttention, name: str, sums: Rows, factor: float = 1, slices: int = 1
) -> tuple[LaunchPlan, ...]:
    gradient = Rows.of(problem, name)
    return _over_rows(
        "round_gradient",
        problem,
        name,
        widest_vector(FP32, gradient.tensor.shape[-1], *problem.head_strides),
        {"sums": sums, "gradient": gradient},
        factor=Runtime(factor, "float"),
        slices=Runtime(slices),
    )


def _over_rows(
    entry: str,
    problem: Attention,
    like: str,
    vector: int,
    tensors: _Members,
    lanes: int = 0,
    round_trips: int = 1,
    **more: Value,
) -> tuple[LaunchPlan, ...]:
    """A launch over the rows of the tensor `like`, or none if it has no rows.

    `lanes` threads work on one row. By default they are a few, which loop over its columns.
    """
    batch, heads, _, size = Rows.of(problem, like).tensor.shape
    of_keys = like in ("dk", "dv")
    lanes = lanes or (_LANES if size > vector * _LANES // 2 else _LANES // 2)
    threads = max(lanes, _THREADS)
    tiles = ceil_div(problem.s_k if of_keys else problem.s, threads // lanes)
    rows = members(
        **more,
        of_keys=of_keys,
        lanes=lanes,
        vector=vector,
        size=Runtime(size),
        tiles=Runtime(tiles),
        heads=Runtime(heads),
        batch=Runtime(batch),
    )
    parts = _Tensors(problem, tensors), rows
    blocks = problem.b * heads * tiles
    moved = sum(rows.dense_bytes for rows in tensors.values() if rows)
    work = Work(memory_bytes=moved, round_trips=round_trips)
    return (LaunchPlan(_HEADER, entry, parts, blocks, threads, work=work),) * (blocks > 0)


class _Tensors(NamedTuple):
    problem: Attention
    tensors: _Members

    def config(self) -> Config:
        tensors = {key: it.config() if it else None for key, it in self.tensors.items()}
        return {**geometry(self.problem), **tensors}
