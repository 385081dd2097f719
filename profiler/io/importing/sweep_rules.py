"""Decides which points of a sweep tile_engine builds. Each rule returns a reason or None."""

from collections.abc import Mapping

from ckprof.profiler.io.importing.parameters import Parameters
from ckprof.profiler.io.importing.tiles import PIPELINES, SCHEDULERS, instructions
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import KIB, TARGETS, Target
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES

SHAPE_KEYS = tuple(f"{part}_{axis}" for part in ("tile", "warp", "warp_tile") for axis in "mnk")
_BLOCK_THREADS = 256
_HALVING_LDS = ("compv4", "compv6", "comp_async", "preshufflev2")
_INTRAWAVE_ONLY = ("compv3", "compv4", "compv5", "compv6", "comp_async")

Shape = Mapping[str, int]


def rules_target(target: Target) -> Target:
    """tile_engine knows only AMD's targets, so the others follow its rules for gfx942."""
    return target if target.vendor == "amd" else TARGETS["gfx942"]


def shape_refusal(shape: Shape, dtype: DType, target: Target) -> str | None:
    for axis in "mnk":
        if shape[f"tile_{axis}"] % (shape[f"warp_{axis}"] * shape[f"warp_tile_{axis}"]):
            return "the tile is not a multiple of waves times wave tile"
    waves = _BLOCK_THREADS // target.wave_size
    if (shape["warp_m"] * shape["warp_n"], shape["warp_k"]) != (waves, 1):
        return f"the wave grid is not {waves} waves along M and N"
    for atom in instructions(target, dtype):
        steps, rest = divmod(shape["warp_tile_k"], atom.k)
        is_one_read = steps == 1 or steps * atom.k_per_lane * dtype.bytes <= WIDEST_ACCESS_BYTES
        is_same_shape = (atom.m, atom.n) == (shape["warp_tile_m"], shape["warp_tile_n"])
        if is_same_shape and is_one_read and not rest:
            return None
    return f"no {dtype} instruction that ckprof uses makes the wave tile"


def trait_refusal(ck: Parameters, shape: Shape, dtype: DType, target: Target) -> str | None:
    pipeline = ck.word("pipeline", PIPELINES, "compv1")
    if ck.word("scheduler", SCHEDULERS, "default") == "interwave" and pipeline in _INTRAWAVE_ONLY:
        return f"{pipeline} has no interwave scheduler"
    room = target.shared_bytes // (2 if pipeline in _HALVING_LDS else 1)
    if (shape["tile_m"] + shape["tile_n"]) * shape["tile_k"] * dtype.bytes > room:
        return f"the tiles of A and B exceed {room // KIB} KiB of LDS"
    return None
