"""Runs one launch on the emulator."""

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import argument_of
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe
from ckprof.profiler.runtime.devices.emu import Emulator


def run_launch(plan, on="sm_80", seed=0, **arrays):
    """The arrays are copied to the device and back. The seed decides the order of the waves."""
    device, launch = Emulator(describe(f"emu:{on}"), seed), plan.emit()
    addresses = {name: device.allocate(array.nbytes) for name, array in arrays.items()}
    for name, array in arrays.items():
        device.upload(addresses[name], array)
    kernel = device.load(build(compiler_for(device.info), launch), launch)
    device.launch(kernel, launch, argument_of(launch, addresses))
    for name, array in arrays.items():
        device.download(array, addresses[name])
