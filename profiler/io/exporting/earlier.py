"""The plans that an earlier export left in a folder, which a new export keeps."""

import json
from collections.abc import Sequence
from pathlib import Path

from ckprof.profiler.io.exporting.manifest import FORMAT, Record
from ckprof.profiler.io.exporting.plans_header import plans_header
from ckprof.profiler.io.outputs import refusal
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.store.records import problem_from
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, read_file

_MOST_MIB = 1024


def earlier_plans(
    manifest: Path, device: DeviceInfo, named: Sequence[tuple[str, Problem]]
) -> list[Record]:
    """Return the manifest's plans. Raise `InputError` if one conflicts with the new ones."""
    problems = {(name, problem.op): problem for name, problem in named}
    text = read_file(manifest, _MOST_MIB)
    try:
        content = json.loads(text)
        if type(found := content["format"]) is int and found > FORMAT and "ckprof" in content:
            raise refusal(manifest, f"has format {found}, and this ckprof knows only {FORMAT}")
        made_by = {key: content[key] for key in ("ckprof", "compiler")}
        plans = [{**made_by, **plan} for plan in content["plans"]]
        plans_header(plans)  # This reads every other key that is needed.
        for plan in plans:
            if conflict := _conflict(plan, device, problems.get((plan["name"], plan["op"]))):
                raise refusal(f"the export in {manifest.parent}", conflict)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise refusal(manifest, "is not an export's manifest, or is damaged") from None
    return plans


def _conflict(plan: Record, device: DeviceInfo, namesake: Problem | None) -> str | None:
    """A folder serves one model of GPU. The emulator's plans suit any of its architecture."""
    theirs = plan["device"]
    is_same_model = theirs["emulated"] or theirs["name"] == device.name
    if theirs["arch"] != device.target.name or not is_same_model:
        return (
            f"is for {theirs['name']} ({theirs['arch']}), "
            f"so its plans cannot share a folder with those for {device.name} ({device.target})"
        )
    if namesake and not _is_for(plan, namesake):
        return f"has a plan named {quoted(plan['name'])} for another problem: {plan['description']}"
    return None


def _is_for(plan: Record, problem: Problem) -> bool:
    try:
        return problem_from(plan["op"], plan["problem"]) == problem
    except InputError:
        return False
