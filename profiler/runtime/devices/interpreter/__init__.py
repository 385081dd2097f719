"""The emulator's second engine, which interprets gfx942 machine code.

Python decodes the compiler's assembly, and `kernels/arch/interpreter/` executes it.
"""
