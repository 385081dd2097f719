"""The attention mask, which says which keys each query sees."""

import re
from typing import Annotated, NamedTuple

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted

UNBOUNDED = -1


class Mask(NamedTuple):
    """Query i sees key j when `i + o - left <= j <= i + o + right`.

    The offset o is 0 for a mask aligned to the top left corner. For one aligned to the bottom right
    corner, it is the number of keys minus the number of queries. The left bound does not apply to
    the first `sinks` keys.
    """

    from_bottom: bool = False
    left: int = UNBOUNDED
    right: int = UNBOUNDED
    sinks: int = 0

    def __bool__(self) -> bool:
        return (self.left, self.right) != (UNBOUNDED, UNBOUNDED)

    def __str__(self) -> str:
        sinks = f",{self.sinks}" if self.sinks else ""
        return f"{'tb'[self.from_bottom]}:{self.left},{self.right}{sinks}" if self else "none"

    def diagonals(self, queries: int, keys: int) -> tuple[int, int]:
        """The smallest and the largest `j - i` in the window."""
        offset = keys - queries if self.from_bottom else 0
        return (
            -queries if self.left == UNBOUNDED else max(offset - self.left, -queries),
            keys if self.right == UNBOUNDED else min(offset + self.right, keys),
        )

    def area(self, queries: int, keys: int) -> int:
        """The number of unmasked query-key pairs."""

        def up_to(diagonal: int, columns: int) -> int:
            """Count pairs up to a diagonal. Row i has `i + diagonal + 1`, at most `columns`."""
            return sum(
                sign * (_triangle(reach + queries) - _triangle(reach))
                for sign, reach in ((1, diagonal), (-1, diagonal - columns))
            )

        lowest, highest = self.diagonals(queries, keys)
        window = max(up_to(highest, keys) - up_to(lowest - 1, keys), 0)
        return window + up_to(lowest - 1, min(self.sinks, keys))

    def reach(self, queries: int, keys: int) -> tuple[int, int]:
        """How many queries see a key, and how many keys are seen."""
        if not self.area(queries, keys):
            return 0, 0
        lowest, highest = self.diagonals(queries, keys)
        last_query = queries if self.sinks else min(queries, keys - lowest)
        unseen_keys = max(lowest - self.sinks, 0)
        return last_query - max(-highest, 0), min(keys, queries + highest) - unseen_keys


def _triangle(side: int) -> int:
    return side * (side + 1) // 2 if side > 0 else 0


_WORDS = {
    **dict.fromkeys(("0", "n", "none"), Mask()),
    **dict.fromkeys(("1", "t", "causal", "top_left"), Mask(False, UNBOUNDED, 0)),
    **dict.fromkeys(("2", "b", "bottom_right"), Mask(True, UNBOUNDED, 0)),
}


def mask_of(value: object) -> Mask:
    """Parse a mask in any of CK's notations."""
    word = str(value).lower().replace(" ", "")
    if word in _WORDS:
        return _WORDS[word]
    if found := re.fullmatch(r"([tb]):(-1|[0-9]{1,9}),(-1|[0-9]{1,9})(?:,([0-9]{1,9}))?", word):
        left, right, sinks = (int(number or 0) for number in found.groups()[1:])
        return Mask(found[1] == "b", left, right, 0 if left == UNBOUNDED else sinks) or Mask()
    if found := re.fullmatch(r"x([tb]):(-?[0-9]{1,9})", word):
        if (width := int(found[2])) <= 0:
            return _WORDS[found[1]]
        return Mask(found[1] == "b", width // 2, width - 1 - width // 2)
    if found := re.fullmatch(r"g:([1-9][0-9]{0,8}),([1-9][0-9]{0,8})", word):
        return Mask(False, int(found[1]) - 1, int(found[2]) - 1)
    raise InputError(
        "expected none, causal (or t), b, t:LEFT,RIGHT[,SINKS], b:LEFT,RIGHT[,SINKS], xt:WIDTH, "
        f"xb:WIDTH or g:Y,X, with -1 for no left or right bound; found {quoted(value)}"
    )


MaskField = Annotated[
    Mask, PlainValidator(mask_of), PlainSerializer(str), WithJsonSchema({"type": "string"})
]
