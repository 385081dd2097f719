"""Check and time whole gated expert layers, each of which is two rows of `moe_layer.csv`."""

import argparse
from collections.abc import Sequence

import ckprof
from benchmarks.layers import all_layers, run
from benchmarks.search import account
from ckprof.profiler.measure.results import Report
from ckprof.profiler.runtime.devices.discovery import describe


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default the first GPU; the emulator only checks")
    parser.add_argument("--top", type=int, default=8, metavar="N", help="try the N best estimates")
    arguments = parser.parse_args()
    device, layers = describe(arguments.device), all_layers(["moe_layer"])
    all_well = True
    for pair in zip(layers[::2], layers[1::2], strict=True):
        reports = []
        for layer in pair:
            problem = layer.problem.native(device.target)
            reports.append(ckprof.profile(problem, device.spec, top=arguments.top))
            print(account(layer, reports[-1], shown=3), flush=True)
        all_well &= all(report.best for report in reports)
        print(f"{pair[0].name.partition(':')[0]} on {device.name}: {verdict(reports)}\n")
    return 0 if all_well else 1


def verdict(reports: Sequence[Report]) -> str:
    """The layer's floor leaves out the tensor between its GEMMs, which need not reach memory."""
    times_us = [report.best.time_us for report in reports if report.best and report.best.time_us]
    if len(times_us) < len(reports):
        return "not timed"
    first, card = reports[0].problem, reports[0].device.target.card
    needed_bytes = sum(report.problem.needed_bytes for report in reports)
    needed_bytes -= 2 * first.outputs["c"].span_bytes
    flop = sum(report.problem.needed_flop for report in reports)
    floor_us = max(
        needed_bytes / card.bandwidth_gbps / 1e3, flop / card.tflops(first.operand_type) / 1e6
    )
    return (
        f"{sum(times_us):.1f} us, {floor_us / sum(times_us):.0%} of the floor of {floor_us:.1f} us"
    )


if __name__ == "__main__":
    run(main)
