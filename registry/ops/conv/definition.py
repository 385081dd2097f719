"""The config of `kernels/conv/definition.hpp`, which computes a NaN result again."""

from ckprof.registry.core.launch import Config
from ckprof.registry.ops.conv.axis import AXIS_NAMES, Axis
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem, ConvProblem


def definition_config(
    problem: ConvProblem, *, planar_sources: bool = False, planar_results: bool = False
) -> Config:
    """The source is x and the result is y or dy. In backward data they are dy and dx.

    With `planar_sources` or `planar_results`, that tensor is channels-first whatever the problem's
    layout is.
    """
    transposed = isinstance(problem, ConvBwdDataProblem)

    def axis_config(axis: Axis) -> Config:
        return {
            **{name: getattr(axis, name) for name in ("filter", "stride", "dilation", "left_pad")},
            "sources": axis.output if transposed else axis.input,
            "results": axis.input if transposed else axis.output,
        }

    return {
        "transposed": transposed,
        "channels_first": planar_sources or problem.has_channels_first,
        "planar_results": planar_results or problem.has_channels_first,
        "taps_last": problem.has_taps_last,
        "groups": problem.g,
        "k": problem.k,
        "c": problem.c,
        **dict(zip(AXIS_NAMES, map(axis_config, problem.volume), strict=True)),
    }
