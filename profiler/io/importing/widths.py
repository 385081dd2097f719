"""The valid vector widths and K packs that are nearest to those of one of CK's kernels."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES
from ckprof.registry.reading import Scalar, validated

_WIDTHS = ("a_vector", "b_vector", "a_pack", "b_pack")


def nearest(
    model: type[Instance[Any]], wished: Mapping[str, Scalar], pads: Sequence[str], dtype: DType
) -> Instance[Any]:
    """Try widths until the model accepts them, since only it knows which go together."""
    errors = []
    for widths in _widths(*(int(wished[name]) for name in _WIDTHS), dtype):
        fields = {**wished, **dict(zip(_WIDTHS, widths, strict=True))}
        fields |= {pad: fields[pad.replace("pad", "pack")] for pad in pads}
        try:
            return validated(model, fields)
        except InputError as error:
            errors.append(error)
    raise errors[0]


@cache
def _widths(a: int, b: int, a_pack: int, b_pack: int, dtype: DType) -> list[tuple[int, ...]]:
    """List vectors and packs, nearest first. Packs change before vectors, which decide speed."""

    def choices(vector: int, wished: int) -> Iterator[tuple[int, int, int]]:
        for shift in range((WIDEST_ACCESS_BYTES // dtype.bytes).bit_length()):
            pack, distance = 1 << shift, abs(shift + 1 - wished.bit_length())
            yield distance, vector, pack
            if pack < vector:
                yield distance + 10 * vector // pack, pack, pack

    pairs = product(choices(a, a_pack), choices(b, b_pack))
    ranked = sorted(pairs, key=lambda pair: pair[0][0] + pair[1][0])
    return [(first[1], second[1], first[2], second[2]) for first, second in ranked]
