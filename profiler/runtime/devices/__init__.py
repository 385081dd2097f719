"""The back ends on which binaries run: CUDA, HIP and the emulator."""
