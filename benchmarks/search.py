"""Find each layer's fastest instance. Layers are skipped if nothing has changed since."""

import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.layers import Layer, chosen_gpu, chosen_layers, common_parser, run
from benchmarks.records import Records
from benchmarks.winners import Winner
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import FAILED, Report
from ckprof.profiler.runtime.compilers.cache import compile_key
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.profiling import Profiler
from ckprof.profiler.torch.peers import pytorch_peer
from ckprof.registry.catalog import catalog
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError


def main() -> int:
    parser = common_parser(__doc__)
    parser.add_argument(
        "--shard", default="1/1", metavar="I/N", help="every Nth layer, from the Ith"
    )
    parser.add_argument("--again", action="store_true", help="skip no layer")
    parser.add_argument("--top", type=int, metavar="N", help="try only the N best estimates")
    parser.add_argument("--peer", action="store_true", help="time the vendor's library too")
    parser.add_argument("--show", type=int, default=1, metavar="N", help="print the N fastest")
    parser.add_argument(
        "--candidates", type=Path, metavar="FILE", help="append every candidate as JSON Lines"
    )
    arguments = parser.parse_args()
    layers = chosen_layers(arguments)[shard(arguments.shard)]
    device = chosen_gpu(arguments)
    instances = catalog().instances(arch=device.target)
    options = {
        layer: Options(
            layer.split_k, top=arguments.top, peer=pytorch_peer if arguments.peer else None
        )
        for layer in layers
    }
    winners = Records(Winner, device.target, arguments.winners)
    known = {} if arguments.again else winners.read()
    keys = {layer: search_key(layer, instances, device, options[layer]) for layer in layers}
    layers = [
        layer
        for layer in layers
        if layer.key not in known or known[layer.key].search_key != keys[layer]
    ]
    print(f"{device.name}: {len(layers)} layers to search, {len(keys) - len(layers)} up to date")

    all_well, started = True, time.monotonic()
    with Profiler(device) as profiler:
        for layer in layers:
            profiler.compile_ahead(layer.problem, instances, options[layer])
        for layer in layers:
            report = profiler.profile(layer.problem, instances, options[layer])
            sound = not any(result.status in FAILED for result in report.results)
            if arguments.candidates:
                append_candidates(arguments.candidates, layer, report)
            if winner := winner_of(layer, report, keys[layer] if sound else None):
                winners.add(winner)
            all_well &= sound and winner is not None
            elapsed_s = time.monotonic() - started
            print(f"[{elapsed_s:.1f} s] {account(layer, report, arguments.show)}", flush=True)
    return 0 if all_well else 1


def shard(text: str) -> slice:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise InputError(f"--shard takes I/N with I from 1 to N; found {text!r}")
    return slice(int(index) - 1, None, int(count))


def search_key(
    layer: Layer, instances: Sequence[Instance[Any]], device: DeviceInfo, options: Options
) -> str:
    compiler = compiler_for(device)
    candidates, _ = shortlist(layer.problem, instances, device.target, options)
    launches = sorted(
        (found.instance.uid, found.split_k, launch.blocks, compile_key(compiler, source))
        for found in candidates
        for launch in found.program.launches
        for source in [source_of(launch, device.target)]
    )
    facts = json.dumps([layer.problem.model_dump(mode="json"), device.name, launches])
    return hashlib.sha256(facts.encode()).hexdigest()[:16]


def winner_of(layer: Layer, report: Report, key: str | None) -> Winner | None:
    best = report.best
    if not (best and best.time_us):
        return None
    return Winner(
        layer=layer.key,
        type_string=best.instance.type_string,
        split_k=best.split_k,
        time_us=round(best.time_us, 2),
        card=report.device.name,
        search_key=key,
    )


def append_candidates(path: Path, layer: Layer, report: Report) -> None:
    with path.open("a") as file:
        for result in report.results:
            if result.status not in ("unsupported", "pruned"):
                record = {
                    "layer": layer.key,
                    "card": report.device.name,
                    "floor_us": report.floor_us,
                    "peer_us": peer_us(report),
                    "uid": result.uid,
                    "type_string": result.instance.type_string,
                    "split_k": result.split_k,
                    "status": result.status,
                    "reason": result.reason,
                    "time_us": result.time_us,
                    "spread": result.timing and result.timing.spread,
                    "estimate_us": result.estimate_us,
                    "registers": result.resources and result.resources.registers,
                    "spills": result.resources and result.resources.spills,
                    "shared_bytes": result.shared_bytes,
                }
                file.write(json.dumps(record) + "\n")


def peer_us(report: Report) -> float | None:
    return report.peer.timing.time_us if report.peer and report.peer.timing else None


def account(layer: Layer, report: Report, shown: int) -> str:
    """A few lines on one layer's search."""
    timed = [result for result in report.results if result.timing]
    failed = [result for result in report.results if result.status in FAILED]
    head = f"{layer.name}: floor {report.floor_us:.1f} us, {len(timed)} timed, {len(failed)} failed"
    for peer in report.peers:
        outcome = f"{peer.timing.time_us:.1f} us" if peer.timing else peer.reason
        head += f"; {peer.name}: {outcome}"
    lines = [
        f"{result.time_us:9.1f} us  {result.uid[:8]}  {result.instance.summary()}"
        + f", split-K {result.split_k}" * (result.split_k > 1)
        for result in timed[:shown]
    ]
    lines += [
        f"{result.status:>12}  {result.uid[:8]}  {' '.join(str(result.reason).split())[:160]}"
        for result in failed[:shown]
    ]
    return "\n".join([head, *lines])


if __name__ == "__main__":
    run(main)
