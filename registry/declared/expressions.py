"""The Python expressions in a user's declaration, and the errors that name its file and line."""

import ast
import builtins
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from keyword import iskeyword
from numbers import Integral
from pathlib import Path
from typing import Any

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.catalog.declarations import Place, Site
from ckprof.registry.errors import CkprofError, DeclarationError, InputError
from ckprof.registry.reading import quoted, unknown


def _next_power_of_2(number: int) -> int:
    return 1 << (number - 1).bit_length()


_FUNCTIONS = {"cdiv": ceil_div, "next_power_of_2": _next_power_of_2}


@contextmanager
def blaming(place: Place, what: str = "") -> Iterator[None]:
    """Report any error as the user's, at the last line of their file that it passed through."""
    try:
        yield
    except DeclarationError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [it.lineno for it in frames if Path(it.filename).resolve() == place.path]
        where = place._replace(line=lines[-1] or place.line) if lines else place
        kind = "" if isinstance(error, CkprofError) else type(error).__name__
        raise DeclarationError(
            ": ".join(filter(None, map(str, (where, what, kind, error))))
        ) from error


class Expression:
    """Python text over the `known` names, `cdiv`, `next_power_of_2` and the module's globals."""

    def __init__(self, text: object, role: str, known: Collection[str], site: Site) -> None:
        self.text, self._role, self._place = str(text).strip(), role, site.place
        if not isinstance(text, str | int):
            raise InputError(f"{role} must be an expression in quotes, found {type(text).__name__}")
        try:
            tree = ast.parse(f"({self.text})", mode="eval")
        except SyntaxError as error:
            raise InputError(f"{role} {quoted(self.text)} is no expression: {error.msg}") from None
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        free = {it.id for it in nodes} - {it.id for it in nodes if isinstance(it.ctx, ast.Store)}
        self.names = sorted(free & {*known})
        """Those of the `known` names that it uses."""
        self._helpers = sorted(free & _FUNCTIONS.keys() - {*known})
        if strange := sorted(
            free.difference(known, _FUNCTIONS, site.frame.f_globals, vars(builtins))
        ):
            raise InputError(f"{role}: {unknown('name', strange[0], (*known, *_FUNCTIONS))}")
        parameters = ", ".join((*self.names, *self._helpers))
        self.function = eval(f"lambda {parameters}: ({self.text})", site.frame.f_globals)

    def __call__(self, values: Mapping[str, object]) -> Any:
        with self._blaming():
            return self.function(*map(values.get, self.names), *map(_FUNCTIONS.get, self._helpers))

    def items(self, values: Mapping[str, object]) -> tuple[Any, ...]:
        """Its value as a tuple. Any other value is the only item."""
        return found if isinstance(found := self(values), tuple) else (found,)

    def counts(self, values: Mapping[str, object], most: int | None = None) -> tuple[int, ...]:
        """Its value as a tuple of at most `most` whole numbers that are not negative."""
        found = self.items(values)
        with self._blaming():
            if not all(isinstance(item, Integral) and int(item) >= 0 for item in found):
                raise InputError(f"gives {', '.join(map(str, found))}, but needs whole numbers")
            if most and not 0 < len(found) <= most:
                raise InputError(f"gives {len(found)} numbers, but takes at most {most}")
        return tuple(map(int, found))

    def count(self, values: Mapping[str, object]) -> int:
        return self.counts(values, 1)[0]

    def _blaming(self) -> Any:
        return blaming(self._place, f"{self._role} {quoted(self.text)}")


def require_free(name: object, kind: str, taken: Collection[str]) -> None:
    """Refuse a name that cannot be a field, an option and a name in expressions."""
    is_word = isinstance(name, str) and name.isidentifier() and name.isascii()
    if not is_word or str(name).startswith("_") or iskeyword(str(name)):
        raise InputError(
            f"{quoted(name)} cannot name a {kind}; use letters, digits and underscores"
        )
    if name in taken:
        raise InputError(f"the name {name} is taken, so give the {kind} another")


def listed(words: str | Iterable[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)
