"""Dropout's random bytes, by NumPy."""

import numpy as np

from ckprof.registry.core.problem import Array

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = 10
_WORD = 2**32 - 1


def philox(counter: "tuple[Array | int, ...]", key: int) -> list[Array]:
    """Philox4x32-10 (Salmon et al., SC 2011), of four 32-bit words that broadcast."""
    words = list(np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter)))
    for done in range(_ROUNDS):
        low, high = ((key >> 32 * half) + done * _KEY_STEPS[half] & _WORD for half in (0, 1))
        first, second = words[0] * _MULTIPLIERS[0], words[2] * _MULTIPLIERS[1]
        words = [
            second >> 32 ^ words[1] ^ low,
            second & _WORD,
            first >> 32 ^ words[3] ^ high,
            first & _WORD,
        ]
    return words


def random_bytes(seed: int, stream: int, queries: range, keys: range) -> Array:
    """One counter covers 4 queries by 4 keys, with one word per query and one byte per key."""
    rows, columns = (np.arange(it.start // 4, (it.stop + 3) // 4) for it in (queries, keys))
    words = philox((columns[None], rows[:, None], stream & _WORD, stream >> 32 & _WORD), seed)
    squares = np.stack(words, axis=1).astype("<u4", order="C").view(np.uint8)
    whole = squares.reshape(4 * len(rows), 4 * len(columns))
    return whole[queries.start % 4 :, keys.start % 4 :][: len(queries), : len(keys)]
