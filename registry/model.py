"""The frozen base model, and the field types that are written as one word."""

from collections.abc import Callable, Hashable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, cast

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import core_schema

from ckprof.registry.errors import InputError


class Model(BaseModel):
    """A record that is immutable and hashable, and that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # The cache lies outside `__dict__`, so that copies, pickles and comparisons never see it.
    __slots__ = ("_cache",)


_CACHE = vars(Model)["_cache"]
Method = TypeVar("Method", bound=Callable[..., Any])


def cached(method: Method) -> Method:
    """Run a function of a `Model` once for equal arguments. Callers must not change its result.

    `functools` will not do: its caches hash every field at each call, or survive `model_copy`.
    """

    @wraps(method)
    def recall(self: Model, *arguments: Hashable) -> Any:
        try:
            return _CACHE.__get__(self)[method, arguments]
        except AttributeError:
            _CACHE.__set__(self, {})
        except KeyError:
            pass
        value = _CACHE.__get__(self)[method, arguments] = method(self, *arguments)
        return value

    return cast(Method, recall)


if TYPE_CHECKING:
    derived = property
else:

    def derived(method: Callable[[Any], Any]) -> property:
        """A property that is `cached`."""
        return property(cached(method))


class AddedLater:
    """Annotates a field that is newer than its model's first release.

    Type strings, and the problems in the store, omit it while it has its default, so released UIDs
    and stored results stay as they are. That default must never change.
    """


class Verbatim:
    """Annotates a text field whose case matters, and which may be given as several words."""


class Named(Model):
    """An entry of a fixed table, which other models refer to by name."""

    name: str

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Named) or self.name != other.name:
            return self is other
        return super().__eq__(other)

    def __hash__(self) -> int:
        return hash(self.name)


Entry = TypeVar("Entry", bound=Named)


def entry_named(table: Mapping[str, Entry], kind: str, name: object) -> Entry:
    """Look a name up, or raise an error that lists the names that exist."""
    if isinstance(name, str) and name in table:
        return table[name]
    raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")


class _Word:
    """Annotates a field that YAML, JSON and type strings hold as the `str` of its value."""

    json_schema: JsonSchemaValue

    def parse(self, value: object) -> object:
        raise NotImplementedError

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            self.parse, serialization=core_schema.plain_serializer_function_ser_schema(str)
        )

    def __get_pydantic_json_schema__(
        self, schema: core_schema.CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return dict(self.json_schema)


class ByName(_Word):
    """Annotates a field that holds an entry of `table`."""

    def __init__(self, table: Mapping[str, Named], kind: str) -> None:
        self.table, self.kind = table, kind
        self.json_schema = {"type": "string", "enum": list(table)}

    def parse(self, value: object) -> Named:
        if isinstance(value, Named) and value.name in self.table:
            return value
        return entry_named(self.table, self.kind, value)


class _Extents(_Word):
    """Annotates a tuple of positive sizes, written `128x64`."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        pattern = "x".join(["[1-9][0-9]{0,3}"] * len(kind._fields))
        self.json_schema = {"type": "string", "pattern": f"^{pattern}$"}

    def parse(self, value: object) -> object:
        parts = str(value).split("x")
        if len(parts) != len(self.kind._fields) or not all(
            part.isdecimal() and len(part) <= 4 and int(part) for part in parts
        ):
            form = "x".join(self.kind._fields).upper().replace("X", "x")
            raise InputError(f"expected {form} with sizes from 1 to 9999, found {value!r}")
        return self.kind(*map(int, parts))


class Tile(NamedTuple):
    """Extents of a matrix product."""

    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


class Grid(NamedTuple):
    """Counts along rows (M) and columns (N)."""

    m: int
    n: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}"


TileField = Annotated[Tile, _Extents(Tile)]
GridField = Annotated[Grid, _Extents(Grid)]
