"""How many elements one load or store takes."""

from math import gcd
from typing import Literal

from ckprof.registry.hardware.dtypes import DType

WIDEST_ACCESS_BYTES = 16
Width = Literal[1, 2, 4, 8, 16]


def widest_vector(dtype: DType, *sizes: int) -> int:
    """Return the most elements that one access can take from runs of these sizes."""
    return gcd(WIDEST_ACCESS_BYTES // dtype.bytes, *sizes)
