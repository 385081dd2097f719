"""Layer, RMS, group and batch norm. One operation covers them all in each direction."""

from typing import Any

from ckprof.registry.core.operation import Operation
from ckprof.registry.hardware.dtypes import FP16
from ckprof.registry.mainloops.lines.problem import FLOATS
from ckprof.registry.ops.norm.backward import NormBackward, NormBackwardProblem
from ckprof.registry.ops.norm.forward import NormForward, NormForwardProblem

_FORWARD: dict[str, dict[str, Any]] = {
    "layernorm_fwd": {"norm": "layer"},
    "rmsnorm_fwd": {"norm": "rms"},
    "groupnorm": {"norm": "group"},
    "bnorm_fwd": {"norm": "batch"},
    "bnorm_infer": {"norm": "batch", "training": False},
}
_BACKWARD: dict[str, dict[str, Any]] = {
    **{
        f"{norm}norm_bwd{ending}": {"norm": norm, "gradients": gradients}
        for norm in ("layer", "group")
        for ending, gradients in (("", "all"), ("_data", "data"), ("_gamma_beta", "parameters"))
    },
    "rmsnorm_bwd": {"norm": "rms"},
    "bnorm_bwd": {"norm": "batch"},
}
_SAMPLES: tuple[dict[str, Any], ...] = (
    {"norm": "layer", "n": 13, "c": 1048},
    {"norm": "batch", "n": 3, "c": 136, "input": (9, 5)},
    {"norm": "group", "n": 2, "c": 6, "groups": 2, "input": (88, 80), "layout": "NCHW"},
    *({"norm": "layer", "n": 2, "c": c} for c in (6008, 12008, 300_008)),
    {"norm": "batch", "n": 48, "c": 2, "input": (40, 40), "layout": "NCHW"},
)

OPERATIONS = tuple(
    Operation(
        problem=problem,
        kernels=(kernel,),
        aliases=tuple(presets),
        presets=presets,
        example=problem.model_construct(dtype=FP16, n=12608, c=768),
        example_name="ViT-B's layer norm",
        samples=tuple(
            problem.model_construct(dtype=dtype, **sample)
            for dtype in FLOATS.values()
            for sample in _SAMPLES
        ),
    )
    for problem, kernel, presets in (
        (NormForwardProblem, NormForward, _FORWARD),
        (NormBackwardProblem, NormBackward, _BACKWARD),
    )
)
