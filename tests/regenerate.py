"""Rewrite the files that follow from the registry: `python -m tests.regenerate [--unpin]`.

They are the JSON Schemas, the support table and the pinned UIDs. A test fails while one is stale.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from ckprof.profiler.io.formats.ck_coverage import ck_coverage
from ckprof.registry.catalog import Catalog, shipped
from ckprof.registry.catalog.operations import operations
from ckprof.registry.catalog.schemas import schemas
from ckprof.registry.hardware.dtypes import ALL_DTYPES
from ckprof.registry.hardware.targets import KIB, TARGETS

ROOT = Path(__file__).parent.parent
PINS = ROOT / "tests" / "registry" / "core" / "pinned_uids.txt"


def generated():
    """The text of each file, by its path."""
    files = {
        ROOT / "schemas" / name: json.dumps(schema, indent=2, sort_keys=True) + "\n"
        for name, schema in schemas().items()
    }
    pins = sorted(f"{found.uid} {found.instance.type_string}\n" for found in shipped())
    return {**files, ROOT / "docs" / "reference" / "support.md": _support(), PINS: "".join(pins)}


def pinned():
    return dict(line.split() for line in PINS.read_text().splitlines()) if PINS.exists() else {}


def _table(header, rows):
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in lines)


def _support():
    known = Catalog()
    offered = {name: known.instances(arch=name, with_ck=True) for name in TARGETS}
    parts = [
        "# What is supported",
        "`python -m tests.regenerate` writes this page from the registry. It lists what is "
        "declared.\nThe [README](../../README.md#limits) says what has run on hardware.",
        "## Targets",
        "Each target has an emulator, `emu:ARCH`, whose estimates are for the card named here.",
        _table(
            ["Target", "Card", "Wave", "Shared memory", "Instructions that its instances use"],
            [
                [
                    f"`{name}`",
                    target.card.name,
                    target.wave_size,
                    f"{target.shared_bytes // KIB} KiB",
                    ", ".join(sorted({i.fields.get("atom", "") for i in offered[name]} - {""})),
                ]
                for name, target in TARGETS.items()
            ],
        ),
        "## ckProfiler's operations",
        "These are the names of CK's releases from 2024 to 2026.",
        _table(
            ["ckProfiler's operation", "In ckprof"],
            [
                [f"`{name}`", f"[`{op}`](#{op})" if op else "Not built"]
                for name, op in ck_coverage().items()
            ],
        ),
    ]
    for operation in operations():
        counts = Counter(
            (instance.kernel, instance.dtype.name, name)
            for name, instances in offered.items()
            for instance in instances
            if instance.op == operation.name
        )
        rows = [
            [f"`{model.kernel}`", dtype, *(count or "" for count in row)]
            for model in operation.kernels
            for dtype in ALL_DTYPES
            if any(row := [counts[model.kernel, dtype, name] for name in TARGETS])
        ]
        aliases = ", ".join(f"`{alias}`" for alias in operation.aliases)
        parts += [
            f"## `{operation.name}`",
            operation.problem.__doc__.splitlines()[0] + f" Also called {aliases}." * bool(aliases),
            "\n".join(f"- `{m.kernel}`: {m.__doc__.splitlines()[0]}" for m in operation.kernels),
            "Instances on offer:",
            _table(["Kernel", "Type", *TARGETS], rows),
        ]
    return "\n\n".join(parts) + "\n"


def main(arguments):
    lost = pinned().keys() - {found.uid for found in shipped()}
    if lost and arguments != ["--unpin"]:
        sys.exit(
            f"{len(lost)} pinned UIDs are no longer declared, such as {min(lost)}. Keep a released "
            "instance and mark it retired. If none of them was ever released, pass --unpin."
        )
    for path, text in generated().items():
        path.write_text(text)
        print(f"wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main(sys.argv[1:])
