"""`import --as ck_tile`: CK's lists become instances of CK Tile's own kernels."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ckprof.profiler.io.importing.convolution import SPECIALIZATIONS
from ckprof.profiler.io.importing.entries import Entry, Status
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.profiler.io.importing.tiles import PIPELINES, SCHEDULERS, vector_widths
from ckprof.profiler.io.importing.tiling import Tiling, tiling_of
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.ck_tile.instance import KERNEL
from ckprof.registry.ck_tile.main_loop import WARP_TILES
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError, UnsupportedError, refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import Tile
from ckprof.registry.ops.gemm.ck_tile import CkTileGemm
from ckprof.registry.reading import Scalar, validated

_PIPELINES = ("compv1", "mem", "compv3", "compv4")
_SPECIALIZATIONS = {"Filter1x1Pad0": "1x1_pad0", "Filter1x1Stride1Pad0": "1x1_stride1_pad0"}
_CLASSIC_ONLY = (
    "copies", "lds_vector_a", "lds_vector_b", "lds_pad_a", "lds_pad_b", "a_k1", "b_k1", "k1",
    "shuffle_m", "shuffle_n", "prefetch_stages", "transpose_vectors", "shuffle_type",
)  # fmt: skip
_DROPPED = {
    "persistent": "a persistent kernel becomes one whose blocks end with their work",
    "streamk_enabled": "stream-K becomes split-K, which is chosen at run time",
    "split_image": "images are not split, so each tensor must be below 2 GiB",
    "explicit_gemm": "an explicit GEMM becomes an implicit one",
    "direct_load": "loads go through registers",
}


def as_ck_tile(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The same entries, to be translated into CK Tile's kernels instead of ckprof's."""
    for entry in entries:
        if entry.refusal or not entry.dialect:
            yield entry
            continue
        kernels = operation_named(entry.dialect.op).kernels
        if model := next((each for each in kernels if each.kernel == KERNEL), None):
            yield replace(entry, dialect=replace(entry.dialect, translate=partial(_of, model)))
        else:
            reason = f"{entry.dialect.op} has no ck_tile kernel"
            yield replace(entry, refusal=(Status.NO_COUNTERPART, reason))


def _of(model: type[Instance[Any]], ck: Parameters, target: Target) -> Counterpart:
    refuse_unless("tile_h" not in ck, "it is a direct convolution, and not a GEMM")
    fields = {**_loop(ck), **(_gemm(ck) if model is CkTileGemm else _convolution(ck))}
    _lose_the_rest(ck)
    try:
        instance = validated(model, fields)
    except InputError as error:
        raise UnsupportedError(str(error)) from None
    instance.require_target(target)
    return Counterpart(instance, ck.lost, frozenset(fields))


def _loop(ck: Parameters) -> Mapping[str, Scalar]:
    tiling, pipeline = tiling_of(ck), ck.word("pipeline", PIPELINES, "compv1")
    refuse_unless(pipeline != "preshufflev2", "no ck_tile kernel reads a preshuffled B")
    if pipeline not in _PIPELINES:
        ck.lose(f"{pipeline} becomes compv3")
        pipeline = "compv3"
    scheduler = ck.word("scheduler", SCHEDULERS, "default")
    if scheduler == "interwave" and pipeline != "mem":
        ck.lose(f"{pipeline} has no interwave scheduler")
        scheduler = "intrawave"
    return {
        "dtype": ck.dtype().name,
        "layout": ck.take("layout"),
        "block": str(tiling.block),
        "warps": str(tiling.waves),
        "warp_tile": str(_warp_tile(ck, tiling)),
        "pipeline": pipeline,
        "scheduler": scheduler,
        "blocks_per_cu": ck.size("k_block_per_cu", 1),
    }


def _warp_tile(ck: Parameters, tiling: Tiling) -> Tile:
    """Classic CK's strings give no K, so they get the deepest that divides a step."""
    shaped = (tile for tile in WARP_TILES if tile[:2] == tiling.instruction)
    depths = [tile.k for tile in shaped if tiling.block.k % tile.k == 0]
    return Tile(*tiling.instruction, ck.size("warp_tile_k", max(depths, default=tiling.block.k)))


def _gemm(ck: Parameters) -> Mapping[str, Scalar]:
    ck.need("weight_type", ck.take("dtype"))
    ck.lose("CK Tile chooses a GEMM's vector widths", *(f"vector_size_{side}" for side in "abc"))
    padded = str(ck.take("padding", "Default")).removesuffix("Padding").removeprefix("Default")
    return {
        "epilogue": ck.word("epilogue", {"cshuffle": "cshuffle", "default": "default"}, "cshuffle"),
        **{f"pad_{axis}": ck.flag(f"pad_{axis}") or axis.upper() in padded for axis in "mnk"},
        "transpose_c": ck.flag("transpose_c"),
    }


def _convolution(ck: Parameters) -> Mapping[str, Scalar]:
    ck.need("elementwise", "PassThrough")
    ck.need("fused", "PassThrough")
    # The problem decides the number of axes, and CK Tile's convolutions always pad.
    ck.ignore("ndim_spatial", "d_layouts", "d_types", "padding", "pad_m", "pad_n")
    named = ck.word("specialization", SPECIALIZATIONS, "Default")
    if named not in ("Default", *_SPECIALIZATIONS):
        ck.lose(f"{named} becomes the general kernel")
    if (groups := ck.size("num_groups_to_merge", 1)) > 1:
        ck.lose(f"{groups} merged groups become one")
    widths = vector_widths(ck, ck.dtype())
    return {
        "specialization": _SPECIALIZATIONS.get(named, "default"),
        **{f"vector_{side}": widths[f"{side}_vector"] for side in "abc"},
    }


def _lose_the_rest(ck: Parameters) -> None:
    ck.need("accumulator", "fp32")
    # The problem decides the output's type, the pipeline the buffers, and split-K the rest.
    ck.ignore("output_type", "double_smem_buffer", "two_stage", "atomic")
    ck.ignore("reduction_strategy", "streamk_reduction_strategy", "streamk_persistent")
    ck.lose(
        "CK Tile's policy decides the copies, the layout of LDS and the shuffle", *_CLASSIC_ONLY
    )
    for name, loss in _DROPPED.items():
        if ck.flag(name):
            ck.lose(loss)
    if (groups := ck.size("num_wave_groups", 1)) > 1:
        ck.lose(f"{groups} wave groups become one")
