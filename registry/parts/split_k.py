"""Split-K: which numbers of slices are worth trying."""

# A shorter slice spends more on filling its pipeline and writing its sums than on multiplying.
_FEWEST_STEPS = 4
_FILLS = (1, 0.5, 2, 3, 4)
_POWERS_OF_TWO = (2, 4, 8, 16, 32, 64, 128)


def split_choices(
    tiles: int,
    steps: int,
    active_blocks: int,
    *,
    fewest_steps: int = _FEWEST_STEPS,
    fills_first: bool = False,
) -> tuple[int, ...]:
    """The values of split-K for `tiles` output tiles that each take `steps` steps along K.

    They are no split, the splits that fill the card's `active_blocks` from half to four times, and
    the powers of two around those. The first value runs when nobody chooses. It is 1, or with
    `fills_first` the split that fills the card once.
    """
    most, tiles = max(steps // fewest_steps, 1), max(tiles, 1)
    filling = [max(min(int(fills * active_blocks / tiles), most), 1) for fills in _FILLS]
    powers = (power for power in _POWERS_OF_TWO if filling[0] / 8 <= power <= filling[-1])
    choices = sorted({1, *filling, *powers})
    return tuple(dict.fromkeys((filling[0] if fills_first else 1, *choices)))
