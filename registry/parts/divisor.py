"""Sizes that a kernel multiplies or divides by, compiled in or passed at launch."""

from ckprof.registry.core.launch import Config, Runtime


def number(value: int, *, baked: bool) -> int | Runtime:
    return value if baked else Runtime(value)


def divisor(value: int, *, baked: bool) -> Config:
    """Describe a divisor for `divmod` in `kernels/tile/index.hpp`.

    For every n below 2^31, n // value equals `((n * multiplier >> 32) + n) >> shift`.
    """
    if baked:
        return {"value": value, "multiplier": None}
    shift = (value - 1).bit_length()
    multiplier = 2**32 * (2**shift - value) // value + 1
    return {
        "value": Runtime(value),
        "multiplier": Runtime(multiplier, "uint32"),
        "shift": Runtime(shift),
    }
