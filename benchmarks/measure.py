"""Check and time each layer's winner beside the vendor's library, and write the report."""

import sys
from pathlib import Path

from benchmarks.layers import chosen_gpu, chosen_layers, common_parser, run
from benchmarks.measurements import Measurement
from benchmarks.records import Records
from benchmarks.report import DOCS, in_file_order, summary, write_report
from benchmarks.search import account
from benchmarks.winners import Winner
from ckprof.profiler.measure.options import Options
from ckprof.profiler.select.profiling import Profiler
from ckprof.profiler.torch.peers import pytorch_peer
from ckprof.registry.catalog import catalog
from ckprof.registry.errors import InputError


def main() -> int:
    parser = common_parser(__doc__)
    parser.add_argument(
        "--measurements", type=Path, metavar="FILE", help="use this in place of the committed file"
    )
    parser.add_argument(
        "--out", type=Path, default=DOCS, metavar="DIR", help="for the tables and the plot"
    )
    arguments = parser.parse_args()
    layers = chosen_layers(arguments)
    device = chosen_gpu(arguments)
    winners = Records(Winner, device.target, arguments.winners).read()
    if unsearched := [layer.name for layer in layers if layer.key not in winners]:
        raise InputError(
            f"no winner on {device.target} for {', '.join(unsearched)}; "
            "run python -m benchmarks.search first"
        )
    known = catalog()
    jobs = {
        layer: (
            layer.problem,
            [known.lookup(winners[layer.key].type_string)],
            Options(split_k=winners[layer.key].split_k, peer=pytorch_peer),
        )
        for layer in layers
    }
    records = Records(Measurement, device.target, arguments.measurements)
    found = []
    with Profiler(device) as profiler:
        for job in jobs.values():
            profiler.compile_ahead(*job)
        # The vendor's library also uses the host's clock to tune itself, so the host must be idle.
        profiler.wait_for_compiles()
        for layer, job in jobs.items():
            report = profiler.profile(*job)
            print(account(layer, report, shown=1), file=sys.stderr, flush=True)
            found.append(Measurement.of(layer, report))
            records.add(found[-1])
    write_report(in_file_order(records.read()), arguments.out)
    print("\n".join(summary(found)))
    return 0 if all(measurement.status == "ok" for measurement in found) else 1


if __name__ == "__main__":
    run(main)
