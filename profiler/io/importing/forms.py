"""How an operation describes CK's strings and files, and what its kernels become."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.registry.hardware.targets import Target
from ckprof.registry.reading import Scalar, scalar, spelling

_SLOT = re.compile(r"\{(\w+)\}")
_SEQUENCE = r"\w*\([\w,]*\)"


def tight(text: str) -> str:
    """Remove the spaces around punctuation, since CK's printers differ in them."""
    return re.sub(r" ?([<>,:()]) ?", r"\1", " ".join(text.split()))


@dataclass(frozen=True, eq=False)
class Form:
    """One of CK's strings, with `{name}` where a parameter stands.

    A name may stand in several places. If their values differ, they are joined, as in `a/b`.
    """

    template: str
    implied: Mapping[str, Scalar] = field(default_factory=dict)
    """The parameters that are not in the string, because the kernel's name implies them."""
    short: "Form | None" = None
    """The shorter string that CK also prints for such a kernel."""

    @cached_property
    def head(self) -> str:
        return self.template.partition("{")[0]

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        first, *parts = _SLOT.split(tight(self.template))
        # A value never holds the character that ends it, so matching takes linear time.
        slots = (
            rf"({_SEQUENCE}|[^\W{re.escape(after[:1])}]+|-\d+){re.escape(after)}"
            for after in parts[1::2]
        )
        return re.compile(re.escape(first) + "".join(slots))

    def values(self, match: re.Match[str]) -> dict[str, Scalar]:
        words: dict[str, list[str]] = {}
        for name, word in zip(_SLOT.findall(self.template), match.groups(), strict=True):
            words.setdefault(name, []).append(word)
        given = {
            name: scalar(each[0]) if len(set(each)) == 1 else "/".join(each)
            for name, each in words.items()
        }
        return {**self.implied, **given}

    def text(self, values: Mapping[str, Scalar]) -> str:
        return _SLOT.sub(lambda slot: spelling(values[slot[1]]), self.template)


def listed(kernel: str, names: str, after: str = "") -> str:
    """Build the template `kernel<a, b>after` from the names `a b`. `Label:a` adds a label."""
    slots = (re.sub(r"\w+$", r"{\g<0>}", name).replace(":", ": ") for name in names.split())
    return f"{kernel}<{', '.join(slots)}>{after}"


@dataclass(frozen=True, eq=False)
class Dialect:
    """The strings and files in which CK describes one operation's kernels."""

    op: str
    translate: Callable[[Parameters, Target], Counterpart]
    """Raises `UnsupportedError` if there is no counterpart, and `InputError` on a bad value."""
    forms: Sequence[Form]
    layout_named: Callable[[str], str | None]
    """Returns the layout that a word in an option, a file name or a string means, if any."""
    usual_layout: str
    variants: Mapping[str, Mapping[str, Scalar]]
    """Its names in `--op`, a JSON file's `variant` or a path, with the values that each implies."""
    sweep_tiles: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The tiles for a sweep that has no `tile_config`."""
    tile_keys: Sequence[str] = ()
    """The keys of its `tile_config`, if they differ from GEMM's. The first identifies its files."""
