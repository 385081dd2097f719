"""Families of a user, built around a shipped instance."""

import ckprof
from ckprof.registry.reading import spelling

OP = "grouped_conv_bwd_data"


def base_instance():
    """The least demanding GEMM for gfx942: scalar accesses, and the smallest tile."""
    gemms = [each for each in ckprof.instances(OP, "gfx942") if each.kernel == "implicit_gemm"]
    plain = [each for each in gemms if each.dtype.name == "fp16" and not each.pointwise]
    return min(plain, key=lambda each: (each.a_vector + each.b_vector + each.c_vector, each.block))


def family(rest="rows:\n  - {merged_groups: 3}", targets="gfx942", without=()):
    """Four lines of header, then `rest`. Nothing shipped merges an odd number of groups."""
    fields = base_instance().fields
    fixed = ", ".join(f"{k}: {spelling(v)}" for k, v in fields.items() if k not in without)
    return f"op: {OP}\nkernel: implicit_gemm\ntargets: [{targets}]\nfixed: {{{fixed}}}\n{rest}\n"
