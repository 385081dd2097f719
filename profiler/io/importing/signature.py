"""The data type and layout of a file's kernels, which CK's short strings do not name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from ckprof.profiler.io.importing.dialects import dialects
from ckprof.profiler.io.importing.forms import Dialect
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import ALL_DTYPES
from ckprof.registry.reading import Scalar, quoted

USUAL_DTYPE = "fp16"
_DTYPE_WORDS = {
    **{name: name for name in ALL_DTYPES},
    "f16": "fp16",
    "f32": "fp32",
    "f64": "fp64",
    "f8": "fp8",
    "i8": "int8",
}
_NOUNS = {"dtype": "data type", "layout": "layout"}


def dialect_for(op: str) -> Dialect:
    name = operation_named(op).name
    for dialect in dialects():
        if dialect.op == name:
            return dialect
    known = ", ".join(dialect.op for dialect in dialects())
    raise InputError(f"no lists of {name} can be imported; choose from {known}")


@dataclass
class Signature:
    """The type and layout of one file's kernels, which CK calls their signature.

    An option overrides the file's name. As in CK, the name overrides a list's lines, but not JSON.
    """

    path: Path
    op: str | None = None
    dtype: str | None = None
    layout: str | None = None
    must_name_dtype: bool = True
    notes: list[str] = field(default_factory=list)

    def applied(
        self, values: Mapping[str, Scalar], dialect: Dialect, *, name_wins: bool = False
    ) -> dict[str, Scalar]:
        """Return `values` with the `dtype` and `layout` under which they are imported."""
        settled = dict(values)
        for key in _NOUNS:
            own = self._meaning(key, str(values[key]), dialect) if key in values else None
            settled[key] = self._choose(key, own, dialect, name_wins=name_wins)
        for name, value in values.items():
            if name.endswith("_type") and value == values.get("dtype"):
                settled[name] = settled["dtype"]
        return settled

    def applied_to_sweep(
        self, axes: Mapping[str, Sequence[Scalar]], dialect: Dialect
    ) -> dict[str, Sequence[Scalar]]:
        self.must_name_dtype = False  # tile_engine takes it from the build, not from the file.
        settled = dict(axes)
        for key in _NOUNS:
            own: list[str | None] = [self._meaning(key, str(w), dialect) for w in axes.get(key, ())]
            chosen = (self._choose(key, each, dialect, name_wins=False) for each in own or [None])
            settled[key] = list(dict.fromkeys(chosen))
        return settled

    @staticmethod
    def _named(key: str, word: str, dialect: Dialect) -> str | None:
        return _DTYPE_WORDS.get(word.lower()) if key == "dtype" else dialect.layout_named(word)

    def _meaning(self, key: str, word: str, dialect: Dialect) -> str:
        return self._named(key, word, dialect) or word

    def _choose(self, key: str, own: str | None, dialect: Dialect, *, name_wins: bool) -> str:
        if word := getattr(self, key):
            if not (chosen := self._named(key, word, dialect)):
                raise InputError(f"--{key}: {quoted(word)} is no {_NOUNS[key]} of {dialect.op}")
            if own not in (None, chosen):
                self.note(f"where it says {own}, --{key} makes that {chosen}")
            return chosen
        words = re.split(r"[\W_]+", self.path.stem)
        words += map("_".join, pairwise(words.copy()))
        in_name = sorted({each for word in words if (each := self._named(key, word, dialect))})
        if own and in_name and own not in in_name:
            if name_wins and len(in_name) == 1:
                self.note(
                    f"its name says {in_name[0]} and its lines say {own}. As in CK, the name "
                    f"decides; --{key} {own} follows the lines"
                )
                return in_name[0]
            self.note(
                f"its name says {' and '.join(in_name)}, but its contents say {own} and decide"
            )
        if own or len(in_name) == 1:
            return own or in_name[0]
        if self.must_name_dtype and (in_name or key == "dtype"):
            found = f"its name says {' and '.join(in_name)}" if in_name else "nor does its name"
            raise InputError(
                f"{self.path} does not say which {_NOUNS[key]}, and {found}; give --{key}"
            )
        usual = USUAL_DTYPE if key == "dtype" else dialect.usual_layout
        self.note(f"where it names no {_NOUNS[key]}, that is {usual}; --{key} says another")
        return usual

    def note(self, text: str) -> None:
        if (note := f"{self.path}: {text}") not in self.notes:
            self.notes.append(note)
