"""The table of measurements behind the shipped rankers.

It is JSON Lines: first the device, and then one problem on each line.
"""

from pathlib import Path

from pydantic import ValidationError

from ckprof.profiler.select.store.records import Hardware
from ckprof.registry.errors import InputError
from ckprof.registry.model import Model

TABLE = Path(__file__).parent / "results" / "sm_90a_ranker_table.jsonl"
UID_DIGITS = 8


class Row(Model):
    network: str
    line: str
    """The problem, as `--from` reads it."""
    whole: bool
    """Whether no candidate was left out."""
    times_us: dict[str, dict[int, float]]
    """By the start of the UID, and by split-K."""

    @property
    def op(self) -> str:
        return self.line.split()[0]


def append(table: Path, item: Hardware | Row) -> None:
    """If a killed process left half a line, that line is ended first."""
    with table.open("ab+", buffering=0) as file:
        file.seek(max(file.tell() - 1, 0))
        opening = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(opening + item.model_dump_json().encode() + b"\n")


def read(table: Path) -> tuple[Hardware, list[Row]]:
    first, *lines = table.read_bytes().splitlines() or [b""]
    try:
        hardware = Hardware.model_validate_json(first)
    except ValidationError:
        raise InputError(f"{table} does not start with the device that was measured") from None
    rows = []
    for number, line in enumerate(lines, start=2):
        try:
            rows.append(Row.model_validate_json(line))
        except ValidationError:
            print(f"{table}, line {number}: skipped, as it is not whole")
    return hardware, rows
