"""Translates a GEMM block of classic CK or CK Tile into the fields of a pipelined instance.

Parameters have tile_engine's names. Those of classic CK alone are `block_size`, `repeat_m` and
`repeat_n` (instructions per wave), `k0`, `k1`, `a_k1`, `b_k1`, and the `lds_` and `shuffle_` ones.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.profiler.io.importing.tiling import Tiling, tiling_of
from ckprof.profiler.io.importing.widths import nearest
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError, UnsupportedError, refuse_unless
from ckprof.registry.hardware.atoms import ATOMS, Atom
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import Grid
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector
from ckprof.registry.reading import Scalar

PIPELINES = {
    **dict.fromkeys(("compv1", "v1", "BASIC_V1"), "compv1"),
    **dict.fromkeys(("mem", "v2", "MEMORY"), "mem"),
    **dict.fromkeys(("compv3", "v3", "COMPUTE_V3"), "compv3"),
    **dict.fromkeys(("compv4", "v4", "COMPUTE_V4"), "compv4"),
    **dict.fromkeys(("compv5", "COMPUTE_V5"), "compv5"),
    **dict.fromkeys(("compv6", "v5", "COMPUTE_V6"), "compv6"),
    **dict.fromkeys(("comp_async", "COMPUTE_ASYNC"), "comp_async"),
    **{name: name for name in ("basic_async_v1", "wavelet", "preshufflev2")},
}
SCHEDULERS = {"intrawave": "intrawave", "interwave": "interwave", "default": "intrawave"}
EPILOGUES = {"cshuffle": "shuffle", "default": "direct"}
_EXACT_PIPELINES = ("compv1", "compv4", "comp_async", "basic_async_v1")


def instructions(target: Target, dtype: DType) -> list[Atom]:
    """Return the matrix instructions that a single wave issues, the largest first."""
    atoms = (ATOMS[name] for name in target.atoms)
    usable = (atom for atom in atoms if dtype.real in atom.dtypes and atom.group_waves == 1)
    return sorted(usable, key=lambda atom: (-atom.m * atom.n, -atom.k))


def block_counterpart(
    model: type[Instance[Any]], own: Mapping[str, Scalar], ck: Parameters, target: Target
) -> Counterpart:
    """Find the nearest instance that fits `target`. The operation decides the fields in `own`."""
    dtype, tiling = ck.dtype(), tiling_of(ck)
    dtype = target.flavour_of(dtype)  # CK's fp8 is whichever the target has.
    scheduler = ck.word("scheduler", SCHEDULERS, "default")
    fields: dict[str, Scalar] = {
        "dtype": dtype.name,
        "block": str(tiling.block),
        "epilogue": ck.word("epilogue", EPILOGUES, "cshuffle"),
        "scheduler": scheduler if target.vendor == "amd" else "intrawave",
        "blocks_per_unit": ck.size("k_block_per_cu", 1),
        **vector_widths(ck, dtype),
        **own,
    }
    pipelines = _pipelines(ck)
    padded = [f"{side}_pad" for side in "ab" if ck.flag(f"lds_pad_{side}")]
    _lose_the_rest(ck)
    reason = ""
    # The epilogue and the padding change first, as the block may need more LDS than it does in CK.
    for pipeline, atom, epilogue, pads in product(
        pipelines,
        _atoms(ck, tiling, dtype, target),
        dict.fromkeys((fields["epilogue"], "direct")),
        [padded, []] if padded else [[]],
    ):
        wished = {**fields, **pipeline, **_packs(ck, atom, dtype), **_atom_and_waves(tiling, atom)}
        try:
            instance = nearest(model, {**wished, "epilogue": epilogue}, pads, dtype)
            instance.require_target(target)
        except (InputError, UnsupportedError) as error:
            # The first attempt is the most faithful, and the last needs the least LDS.
            reason = str(error) if isinstance(error, UnsupportedError) else reason or str(error)
            continue
        if pads != padded:
            ck.lose("the tiles are swizzled, since LDS padding does not fit")
        if epilogue != fields["epilogue"]:
            ck.lose("the epilogue is direct, since the shuffle does not fit LDS")
        _lose_widths(ck, instance, wished)
        changes = {
            "copies pass through registers, where these cannot go straight to LDS": (
                pipeline != pipelines[0]
            ),
            f"instructions of {tiling.instruction} become {atom}": (
                (atom.m, atom.n) != tiling.instruction
            ),
            f"waves of {tiling.wave_size} lanes become twice as many of {atom.wave_size}": (
                wished["waves"] != str(tiling.waves)
            ),
            "the interwave scheduler is for AMD targets only": scheduler != wished["scheduler"],
        }
        forced = tuple(what for what, happened in changes.items() if happened)
        # If it differs much from CK's kernel, only this exact instance matches the string.
        is_far = forced or ck.size("vector_size_a", 1) > int(fields["a_vector"])
        stated = instance.fields if is_far else (*_stated(ck), *own)
        return Counterpart(instance, ck.lost + forced, frozenset(stated), adapted=bool(forced))
    raise UnsupportedError(reason or f"{target} has no instruction for {dtype}")


def _k1(ck: Parameters, side: str) -> int | None:
    return next((ck.size(name) for name in (f"{side}_k1", "k1") if name in ck), None)


def _atoms(ck: Parameters, tiling: Tiling, dtype: DType, target: Target) -> list[Atom]:
    """Prefer instructions of CK's shape, and among them the deepest that CK's K packs can feed."""
    k1 = max(_k1(ck, "a") or 0, _k1(ck, "b") or 0) or tiling.block.k
    depth = ck.size("warp_tile_k", tiling.block.k)
    atoms = instructions(target, dtype)
    alike = [atom for atom in atoms if (atom.m, atom.n) == tiling.instruction]
    fed = [atom for atom in alike if atom.k <= depth and atom.k_per_lane <= k1]
    return fed + [atom for atom in reversed(alike) if atom not in fed] or atoms


def _atom_and_waves(tiling: Tiling, atom: Atom) -> dict[str, Scalar]:
    """Double the number of narrower waves, so that a lane holds no more results than in CK."""
    block, (m, n) = tiling.block, tiling.waves
    if atom.wave_size < (tiling.wave_size or 0):
        rows, columns = atom.tile
        splits_m, splits_n = block.m % (2 * m * rows) == 0, block.n % (2 * n * columns) == 0
        if splits_m and (block.m // m >= block.n // n or not splits_n):
            m *= 2
        elif splits_n:
            n *= 2
    return {"atom": atom.name, "waves": str(Grid(m, n))}


def vector_widths(ck: Parameters, dtype: DType) -> dict[str, Scalar]:
    widest = WIDEST_ACCESS_BYTES // dtype.bytes
    a, b = ck.size("vector_size_a", widest), ck.size("vector_size_b", widest)
    if "vector_size_b" in ck and "vector_size_c" not in ck:
        ck.lose("the string has no output vector width, so c_vector is B's")
    given = {"a_vector": a, "b_vector": b, "c_vector": ck.size("vector_size_c", b)}
    for width in given.values():
        if (kept := widest_vector(dtype, width)) != width:
            ck.lose(f"vectors of {width} become {kept}: a power of two, and at most 16 bytes")
    return {name: widest_vector(dtype, width) for name, width in given.items()}


def _packs(ck: Parameters, atom: Atom, dtype: DType) -> dict[str, Scalar]:
    """A K pack is classic CK's K1, or else one lane's share of the wave tile's K."""
    share = WIDEST_ACCESS_BYTES
    if "warp_tile_k" in ck:
        share = max(ck.size("warp_tile_k") // atom.k, 1) * atom.k_per_lane
    return {f"{side}_pack": widest_vector(dtype, _k1(ck, side) or share) for side in "ab"}


def _pipelines(ck: Parameters) -> list[dict[str, Scalar]]:
    """Return the pipeline that CK asks for, and then any fallback."""
    name = ck.word("pipeline", PIPELINES, "compv1")
    refuse_unless(name != "preshufflev2", "no kernel reads a preshuffled B")
    double = ck.flag("double_smem_buffer") or name in ("compv4", "comp_async")
    staged: dict[str, Scalar] = {
        "pipeline": "double_buffer" if double else "prefetch",
        "stages": 2 if double else 1,
    }
    if name not in _EXACT_PIPELINES:
        ck.lose(f"{name} becomes {staged['pipeline']}, which keeps one tile in registers")
    elif (ahead := ck.size("prefetch_stages", 1)) > 1 and not double:
        ck.lose(f"one tile is prefetched, not {ahead}")
    ck.ignore("prefetch_stages")
    if ck.flag("direct_load") or "async" in name:
        return [{"pipeline": "async", "stages": 2}, staged]
    return [staged]


def _lose_the_rest(ck: Parameters) -> None:
    ck.need("accumulator", ck.dtype().sum_type.name)
    # Every instance masks its tails, so it takes all that a padded one does.
    ck.ignore("padding", "pad_m", "pad_n", "pad_k")
    ck.lose("threads share the copies in ckprof's order", "copies", "lds_vector_a", "lds_vector_b")
    if (ck.size("shuffle_m", 1), ck.size("shuffle_n", 1)) != (1, 1):
        ck.lose("the epilogue shuffles as many rows at once as LDS holds")
    if (groups := ck.size("num_wave_groups", 1)) > 1:
        ck.lose(f"{groups} wave groups become one")


def _lose_widths(ck: Parameters, instance: Instance[Any], wished: Mapping[str, Scalar]) -> None:
    fields = instance.fields
    for side in "ab":
        vector, pack = f"{side}_vector", fields[f"{side}_pack"]
        if f"vector_size_{side}" in ck and fields[vector] != wished[vector]:
            ck.lose(f"vectors of {wished[vector]} become {fields[vector]}, to fit the tile")
        if "warp_tile_k" in ck and pack != (share := wished[f"{side}_pack"]):
            ck.lose(
                f"a lane's share of the wave tile's K is {pack}, not {share}, to suit the vectors"
            )
        if (k1 := _k1(ck, side)) not in (None, pack):
            ck.lose(f"K packs of {k1} become {pack}: at most 16 bytes, and whole vectors")


def _stated(ck: Parameters) -> Iterator[str]:
    yield from ("dtype", "block", "waves", "atom", "epilogue")
    yield from (name for name in ("pipeline", "scheduler") if name in ck)
    yield from (f"{side}_vector" for side in "abc" if f"vector_size_{side}" in ck)
    yield from (f"{side}_pad" for side in "ab" if f"lds_pad_{side}" in ck)
    yield from (f"{side}_pack" for side in "ab" if _k1(ck, side))
