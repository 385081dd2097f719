"""`ckprof devices`."""

from ckprof.profiler.cli.options import Json
from ckprof.profiler.io.reports.records import device_record
from ckprof.profiler.io.reports.tables import Column, kib, print_table
from ckprof.profiler.io.reports.terminal import note, print_json, say
from ckprof.profiler.runtime.devices.discovery import describe, survey


def devices_command(as_json: Json = False) -> None:
    """List what --device takes, or what a GPU lacks."""
    findings, first = survey(), describe(fall_back=True)
    default = None if first.fallback_reason else first.spec
    devices = [device for finding in findings for device in finding.devices]
    if as_json:
        for device in devices:
            print_json({**device_record(device), "default": device.spec == default})
    else:
        targets = [device.target for device in devices]
        memory = [f"{each.memory_bytes / 2**30:.0f}" * (not each.emulated) for each in devices]
        marks = ["default" * (device.spec == default) for device in devices]
        print_table(
            [
                Column("Device", [device.spec for device in devices], numeric=False),
                Column("Name", [device.name for device in devices], numeric=False, wraps=True),
                Column("Target", [target.name for target in targets], numeric=False),
                Column("Wave", [str(target.wave_size) for target in targets]),
                Column("Units", [str(target.card.compute_units) for target in targets]),
                Column("Shared\nKiB", [kib(target.shared_bytes) for target in targets]),
                Column("Memory\nGiB", memory),
                Column("", marks, numeric=False),
            ]
        )
    for finding in findings:
        if finding.missing:
            present = ", although a GPU is present" * finding.has_unusable_gpu
            (note if as_json else say)(f"No {finding.kind} device{present}: {finding.missing}")
