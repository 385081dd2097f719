from ckprof.registry.catalog import catalog
from ckprof.registry.hardware.targets import TARGETS

GFX942 = TARGETS["gfx942"]
EMULATOR = "--device emu:gfx942"


def shipped(op=None, **fields):
    found = catalog().candidates(op, GFX942, ["*.ck_tile<*"])
    return [each for each in found if fields.items() <= each.fields.items()]


def one(op, dtype="fp16", **fields):
    return shipped(op, dtype=dtype, **fields)[0]
