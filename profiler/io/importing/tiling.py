"""A block's tile and its waves. CK Tile states them; classic CK's follow from its repeats."""

from typing import NamedTuple

from ckprof.profiler.io.importing.parameters import Parameters
from ckprof.registry.errors import InputError
from ckprof.registry.model import Grid, Tile

_WAVE_SIZE = 64
_INSTRUCTIONS = (Grid(16, 16), Grid(32, 32))


class Tiling(NamedTuple):
    """How CK's kernel divides its tile."""

    block: Tile
    waves: Grid
    instruction: Grid
    wave_size: int | None = None
    """The wave size that the wave grid was made for, if CK's string implies one."""


def tiling_of(ck: Parameters) -> Tiling:
    depth = ck.size("k0") * ck.size("k1") if "k0" in ck else ck.size("tile_k")
    block = Tile(ck.size("tile_m"), ck.size("tile_n"), depth)
    if "block_size" in ck:
        tiling = (_from_repeats if "repeat_m" in ck else _squarest)(ck, block)
        waves_k = ck.size("block_size") // (_WAVE_SIZE * tiling.waves.m * tiling.waves.n)
    else:
        tiling = Tiling(block, _grid(ck, "warp"), _grid(ck, "warp_tile"))
        waves_k = ck.size("warp_k")
    if waves_k > 1:
        ck.lose(f"{waves_k} waves along K become one")
    return tiling


def _grid(ck: Parameters, name: str) -> Grid:
    return Grid(ck.size(f"{name}_m"), ck.size(f"{name}_n"))


def _from_repeats(ck: Parameters, block: Tile) -> Tiling:
    threads, repeats = ck.size("block_size"), _grid(ck, "repeat")
    # If a string omits the instruction, it is the smallest for which there are enough threads.
    shapes = [_grid(ck, "warp_tile")] if "warp_tile_m" in ck else _INSTRUCTIONS
    for shape in shapes:
        waves_m, rest_m = divmod(block.m, shape.m * repeats.m)
        waves_n, rest_n = divmod(block.n, shape.n * repeats.n)
        if not (rest_m or rest_n or threads % (waves_m * waves_n * _WAVE_SIZE)):
            return Tiling(block, Grid(waves_m, waves_n), shape, _WAVE_SIZE)
    raise InputError(
        f"{threads} threads, in waves of {_WAVE_SIZE} with {repeats} instructions of "
        f"{' or '.join(map(str, shapes))} each, do not cover a tile of {block.m}x{block.n}"
    )


def _squarest(ck: Parameters, block: Tile) -> Tiling:
    ck.lose("the string has no wave grid, so each wave gets as square a part as there is")
    threads = ck.size("block_size")
    shapes = [_grid(ck, "warp_tile")] if "warp_tile_m" in ck else _INSTRUCTIONS[::-1]
    tilings = [
        Tiling(block, Grid(m, n), shape, _WAVE_SIZE)
        for shape in shapes
        for m in range(1, threads // _WAVE_SIZE + 1)
        if m * (n := threads // (m * _WAVE_SIZE)) * _WAVE_SIZE == threads
        and block.m % (m * shape.m) == block.n % (n * shape.n) == 0
    ]
    if not tilings:
        raise InputError(f"{threads} threads cannot share a tile of {block.m}x{block.n}")
    return min(tilings, key=lambda each: block.m // each.waves.m + block.n // each.waves.n)
