"""Writes the plans of the manifest as the C tables of `ckprof_plans.h`.

Plans may come from an earlier manifest, so `index` makes sure that each number is an integer.
"""

from collections.abc import Iterable, Sequence
from operator import index

from ckprof.profiler.io.exporting.manifest import Record

_HEAD = """\
/* Written by `ckprof export`. manifest.json says what each plan is, and how it was chosen. */
#ifndef CKPROF_PLANS_H
#define CKPROF_PLANS_H

#include "ckprof.h"
"""
_TAIL = """\
static inline const ckprof_plan* ckprof_find(const char* name, const char* op) {
  return ckprof_search(ckprof_plans, CKPROF_PLAN_COUNT, name, op);
}

#endif
"""


def plans_header(plans: Sequence[Record]) -> str:
    tables = _Tables()
    rows = ",\n  ".join(map(tables.plan, plans))
    listing = (
        f"#define CKPROF_PLAN_COUNT {len(plans)}\n"
        f"static const ckprof_plan ckprof_plans[] = {{\n  {rows}\n}};\n"
    )
    return "\n".join((_HEAD, *tables.definitions, "", listing, _TAIL))


class _Tables:
    """Each method returns an initialiser, after defining the arrays that it points to."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[tuple[str, str], str] = {}

    def plan(self, plan: Record) -> str:
        texts = (_literal(plan[key]) for key in ("name", "op", "description", "uid"))
        tensors, launches = plan["tensors"], plan["launches"]
        return _braces(
            *texts,
            index(plan["workspace_bytes"]),
            len(tensors),
            self._array("ckprof_tensor", map(self._tensor, tensors)),
            len(launches),
            self._array("ckprof_launch", map(self._launch, launches)),
        )

    def _tensor(self, tensor: Record) -> str:
        access = (f"CKPROF_{key.upper()}" for key in ("read", "written") if tensor[key])
        return _braces(
            _literal(tensor["name"]),
            _literal(tensor["dtype"]),
            "|".join(access),
            index(tensor["bytes"]),
            len(tensor["shape"]),
            self._array("int64_t", map(index, tensor["shape"])),
            self._array("int64_t", map(index, tensor["strides"])),
            self._array("uint8_t", bytes.fromhex(tensor["contents"] or "")),
        )

    def _launch(self, launch: Record) -> str:
        argument = bytes.fromhex(launch["argument"])
        return _braces(
            _literal(launch["file"]),
            _literal(launch["symbol"]),
            *(index(launch[key]) for key in ("blocks", "threads", "shared_bytes")),
            len(argument),
            self._array("uint8_t", argument),
            len(launch["places"]),
            self._array("ckprof_place", map(self._place, launch["places"])),
            self._array(
                "ckprof_foreign", map(self._foreign, filter(None, [launch.get("foreign")]))
            ),
        )

    def _foreign(self, foreign: Record) -> str:
        return _braces(
            *(_braces(*map(index, foreign[key])) for key in ("grid", "block")),
            index(foreign["dynamic_shared_bytes"]),
            len(foreign["parameter_offsets"]),
            self._array("uint32_t", map(index, foreign["parameter_offsets"])),
        )

    def _place(self, place: Record) -> str:
        maps = [_map(place["map"])] if place["map"] else []
        numbers = (index(place[key]) for key in ("offset", "tensor", "start_bytes"))
        return _braces(*numbers, self._array("ckprof_map", maps))

    def _array(self, element: str, items: Iterable[object]) -> str:
        """Return the name of an array, defined once. C has no empty arrays, so those are NULL."""
        if not (body := ", ".join(map(str, items))):
            return "NULL"
        if (element, body) not in self._names:
            name = self._names[element, body] = f"ckprof_table_{len(self._names)}"
            self.definitions.append(f"static const {element} {name}[] = {{{body}}};")
        return self._names[element, body]


def _map(facts: Record) -> str:
    lists = ("sizes", "stride_bytes", "box", "steps", "lower", "upper")
    return _braces(
        index(facts["element_bytes"]),
        len(facts["sizes"]),
        int(bool(facts["lower"])),
        *(_braces(*map(index, facts[key] or [0])) for key in lists),
    )


def _braces(*members: object) -> str:
    return f"{{{', '.join(map(str, members))}}}"


def _literal(text: str) -> str:
    """Write a C string. Quotes, backslashes, trigraphs and non-ASCII bytes become octal."""
    letters = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(letters)}"'
