"""The committed files of the benchmarks: one line of JSON for each layer."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from filelock import FileLock

from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import Target
from ckprof.registry.home import home

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    class _OfLayer(DataclassInstance, Protocol):
        @property
        def layer(self) -> str: ...


Record = TypeVar("Record", bound="_OfLayer")


class Records(Generic[Record]):
    """A file other than the target's committed one starts out as a copy of that."""

    def __init__(self, kind: type[Record], target: Target, path: Path | None) -> None:
        self._kind, self._plural = kind, f"{kind.__name__.lower()}s"
        self._committed = Path(__file__).parent / "results" / f"{target.name}_{self._plural}.jsonl"
        self.path = path or self._committed

    def read(self) -> dict[str, Record]:
        path = self.path if self.path.exists() else self._committed
        lines = path.read_text().split("\n") if path.exists() else []
        try:
            records = [self._kind(**json.loads(line)) for line in lines if line.strip()]
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a file of {self._plural}: {error}") from None
        return {record.layer: record for record in records}

    def add(self, record: Record) -> None:
        """Several processes may share the file, and killing one never leaves it half written."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home() / f"{self._plural}.lock"):
            records = {**self.read(), record.layer: record}
            partial = self.path.with_suffix(".partial")
            partial.write_text(
                "".join(json.dumps(asdict(records[key])) + "\n" for key in sorted(records))
            )
            partial.replace(self.path)
