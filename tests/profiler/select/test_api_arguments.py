"""Wrong arguments of the public functions."""

from pathlib import Path

import numpy as np
import pytest

import ckprof

[POOLING] = ckprof.parse("pool_fwd")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ckprof.parse(Path("layers.txt")), "text must be a string, found PosixPath"),
        (lambda: ckprof.lookup(0x94A7D771), "must be a string, found int"),
        (lambda: ckprof.instances(dtype=np.float16), "dtype must be a string"),
        (lambda: ckprof.profile(POOLING, instance=["94a7d771"]), "instance must be a string"),
        (lambda: ckprof.select(POOLING, instance=ckprof.instances("pool_fwd")[0]), r"its \.uid"),
    ],
)
def test_a_wrong_type_is_an_input_error(call, message):
    with pytest.raises(ckprof.InputError, match=message):
        call()


@pytest.mark.parametrize("op", ["gemm", "fmha_fwd", "moe_gemm"])
def test_select_names_the_flavour_that_the_device_has(op):
    [problem] = ckprof.parse(f"{op} --dtype fp8")
    with pytest.raises(ckprof.UnsupportedError, match="whose flavour is fp8_fnuz"):
        ckprof.select(problem, "emu:gfx942")
