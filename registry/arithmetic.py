"""Integer helpers for sizes."""


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def require_multiple(name: str, value: int, *, of: int, because: str) -> None:
    """Raise the `ValueError` that a model validator reports, unless `of` divides `value`."""
    if value % of:
        raise ValueError(f"{name} is {value}, but must be a multiple of {of} ({because})")


def halved(size: int, period: int, least: int) -> int:
    """Roughly halve `size`, but keep its remainder by `period` and stay at `least` or above."""
    return size - max(0, size - max(least, size // 2)) // period * period
