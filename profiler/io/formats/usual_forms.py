"""Rewrites the cells of a row that mean a field, but do not hold that field's own values."""

import re
from collections.abc import Collection

from ckprof.profiler.io.formats.base import integer
from ckprof.profiler.io.formats.blas import SWAPPED, layout_of
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted

_AXIS_STEMS = {
    "input": ("", "in_", "input_", "i"),
    "filter": ("fil_", "filter_", "kernel_", "k"),
    "strides": ("stride_", "conv_stride_"),
    "dilations": ("dilation_",),
    "left_pads": ("pad_", "padding_"),
}
_AXES = {
    **{
        stem + letter: (field, letter)
        for field, stems in _AXIS_STEMS.items()
        for stem in stems
        for letter in "dhw"
        if stem + letter != "id"
    },
    **{name: ("input", name[0]) for name in ("depth", "height", "width", "di", "hi", "wi")},
    **{name: ("filter", letter) for name, letter in zip("zyxrs", "dhwhw", strict=True)},
}
"""The columns of convolution and pooling that hold one axis of a field."""
_TOTALS = {"in_channels": "c", "channels": "c", "out_channels": "k"}
_TRANSPOSES = {"transa": "a", "trans_a": "a", "transb": "b", "trans_b": "b"}
_CAUSAL = ("causal", "is_causal")
FORM_COLUMNS = (*_AXES, *_TOTALS, *_TRANSPOSES, *_CAUSAL)

_TRUTHS = dict.fromkeys(("1", "true", "yes", "y", "t"), True)
_TRUTHS |= dict.fromkeys(("0", "false", "no", "n", "f"), False)
_TYPE = re.compile(
    r"(?:torch\.)?(?:(b?)(?:float|fp|f)(16|32)|(half)|(float)|i(?:nt)?(8|32))(?:_r)?"
)
_NARROW_TYPES = {
    "float8_e4m3fn": "fp8", "float8_e4m3fnuz": "fp8_fnuz", "float8_e5m2": "bf8",
    "float8_e5m2fnuz": "bf8_fnuz", "float4_e2m1fn_x2": "fp4",
}  # fmt: skip
_BLAS_NOTE = (
    "transA and transB are read as in BLAS, whose matrices are column-major, so m and n change "
    "places; for row-major matrices, give a layout column instead"
)


def type_name(word: str) -> str:
    """Translate a type of PyTorch, NumPy or BLAS. Any other word is put in lower case."""
    if not (found := _TYPE.fullmatch(word.lower())):
        name = word.lower().removeprefix("torch.")
        return _NARROW_TYPES.get(name, name)
    brain, bits, half, single, integer_bits = found.groups()
    if integer_bits:
        return f"int{integer_bits}"
    return "fp16" if half else "fp32" if single else f"{'bf' if brain else 'fp'}{bits}"


def implied_field(column: str, fields: Collection[str]) -> str | None:
    """Return the field that `rewrite` makes of this column, for an operation with these fields."""
    if "filter" in fields and column not in fields:
        field = _AXES[column][0] if column in _AXES else _TOTALS.get(column)
    elif column in _TRANSPOSES and "stride_a" in fields:
        field = "layout"
    else:
        field = "mask" if column in _CAUSAL else None
    return field if field in fields else None


def rewrite(forms: dict[str, str], cells: dict[str, str]) -> tuple[str, ...]:
    """Add to `cells`, which are keyed by field, what the columns in `forms` mean. Return notes."""
    for field in _AXIS_STEMS:
        if axes := [name for name in forms if _AXES.get(name, "-")[0] == field]:
            _add(cells, field, _joined(axes, forms), axes[0])
    for name in (name for name in forms if name in _TOTALS):
        total, groups = integer(name, forms[name]), integer("groups", cells.get("g", "1"))
        if groups < 1 or total % groups:
            raise InputError(f"{name} is {total}, which {groups} groups do not divide")
        _add(cells, _TOTALS[name], str(total // groups), name)
    for name in (name for name in forms if name in _CAUSAL):
        _add(cells, "mask", _causal_mask(name, forms[name], cells), name)
    if not (transposes := [name for name in forms if name in _TRANSPOSES]):
        return ()
    _column_major({_TRANSPOSES[name]: _truth(name, forms[name]) for name in transposes}, cells)
    return (_BLAS_NOTE,)


def _add(cells: dict[str, str], field: str, value: str, column: str) -> None:
    if field in cells:
        raise InputError(f"{column} gives {field}, which another column gives too")
    cells[field] = value


def _truth(column: str, cell: str) -> bool:
    if cell.lower() not in _TRUTHS:
        choices = "N or T" if column in _TRANSPOSES else "true or false"
        raise InputError(f"{column} is {quoted(cell)}, but must be {choices}")
    return _TRUTHS[cell.lower()]


def _joined(columns: list[str], forms: dict[str, str]) -> str:
    ordered = sorted(columns, key=lambda name: _AXES[name][1])
    if "".join(_AXES[name][1] for name in ordered) not in ("hw", "dhw"):
        raise InputError(
            f"the columns {', '.join(ordered)} must give height and width once each, and may give "
            "depth"
        )
    return "x".join(str(integer(name, forms[name])) for name in ordered)


def _causal_mask(column: str, cell: str, cells: dict[str, str]) -> str:
    if not _truth(column, cell):
        return "none"
    pairs = (("s", "s_k"), ("q_lengths", "k_lengths"))
    if any(keys in cells and cells[keys] != cells.get(queries) for queries, keys in pairs):
        raise InputError(
            f"{column} is ambiguous when queries and keys differ in number; give a mask column "
            "with top_left or bottom_right"
        )
    return "top_left"


def _column_major(is_transposed: dict[str, bool], cells: dict[str, str]) -> None:
    """The column-major product of A and B is the row-major product of B and A."""
    a, b = is_transposed.get("a", False), is_transposed.get("b", False)
    _add(cells, "layout", layout_of(transposes_a=a, transposes_b=b), "transA")
    if sided := [field for field in cells if re.fullmatch("[ab]_.*|batch_stride_[ab]", field)]:
        raise InputError(f"{sided[0]} is ambiguous beside transA; give a layout column instead")
    swapped = {SWAPPED.get(field, field): cell for field, cell in cells.items()}
    cells.clear()
    cells.update(swapped)
