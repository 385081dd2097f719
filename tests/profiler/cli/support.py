"""One small problem for all tests, so that they share their compiled kernels."""

from tests.registry.catalog.families import OP

TAIL = "2 2 2 8 8 3 3 8 8 1 1 1 1 1 1 1 1"
LINE = f"{OP} 1 1 1 1 0 1 {TAIL}"
EMULATOR = "--device emu:gfx942"
