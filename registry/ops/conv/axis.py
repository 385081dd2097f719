"""The geometry of one spatial axis of a convolution or a pooling."""

from collections.abc import Mapping
from math import gcd
from typing import Any, NamedTuple

from ckprof.registry.arithmetic import ceil_div

AXIS_NAMES = ("depth", "height", "width")
_PER_AXIS = ("filter", "input", "strides", "dilations", "left_pads", "right_pads")
"""The fields of a problem that have one value for each axis, in the order of `Axis`."""


def with_usual_axes(given: Any) -> Any:
    """Adds the default strides, dilations and pads to the given fields of a problem."""
    if not isinstance(given, dict) or not isinstance(given.get("input"), tuple | list):
        return given
    ones, zeros = (1,) * len(given["input"]), (0,) * len(given["input"])
    pads = given.get("left_pads", zeros)
    return {"strides": ones, "dilations": ones, "left_pads": pads, "right_pads": pads, **given}


def describe_axes(fields: Mapping[str, Any], output: tuple[int, ...]) -> str:
    def crossed(name: str) -> str:
        return "x".join(map(str, fields.get(name, output)))

    pads = " and ".join(dict.fromkeys(map(crossed, ("left_pads", "right_pads"))))
    return (
        f"filter {crossed('filter')}, input {crossed('input')}, output {crossed('output')}, "
        f"stride {crossed('strides')}, dilation {crossed('dilations')}, pad {pads}"
    )


def axes_of(fields: Mapping[str, Any]) -> tuple["Axis", ...]:
    """Raises `ValueError` if the fields of a problem disagree on the number of axes."""
    ndim = len(fields["input"])
    for name in _PER_AXIS:
        if (count := len(fields[name])) != ndim:
            raise ValueError(f"{name} has {count} values, but input has {ndim}")
    return tuple(map(Axis, *(fields[name] for name in _PER_AXIS)))


def as_volume(axes: tuple["Axis", ...]) -> tuple["Axis", ...]:
    """Kernels see every problem with depth, height and width. Missing axes have one position."""
    return (Axis(1, 1, 1, 1, 0, 0),) * (3 - len(axes)) + axes


class Axis(NamedTuple):
    """Output o and tap f read input `o * stride + f * dilation - left_pad`.

    Backward data groups the inputs into stride phases by their remainder modulo the stride. The
    quotient is called the cell. Input `cell * stride + phase` receives a fixed subset of the taps,
    from outputs at fixed distances from `cell`.
    """

    filter: int
    input: int
    stride: int
    dilation: int
    left_pad: int
    right_pad: int

    def check(self, letter: str, longest: int) -> None:
        """Raise `ValueError` if the filter does not fit, or if the padded input is too long."""
        if self.window > self.padded:
            raise ValueError(
                f"filter spans {self.window} along {letter} with its dilation, "
                f"but the padded input is only {self.padded}"
            )
        if self.padded > longest:
            raise ValueError(f"input with its pads exceeds {longest} along {letter}")

    @property
    def window(self) -> int:
        return (self.filter - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.input + self.left_pad + self.right_pad

    @property
    def output(self) -> int:
        return (self.padded - self.window) // self.stride + 1

    @property
    def is_pointwise(self) -> bool:
        return self.filter == self.stride == 1 and self.left_pad == self.right_pad == 0

    @property
    def phases(self) -> int:
        return min(self.stride, self.input)

    @property
    def cells(self) -> int:
        """The number of inputs in the longest stride phase."""
        return ceil_div(self.input, self.stride)

    @property
    def tap_step(self) -> int:
        """The distance between two taps of one phase."""
        return self.stride // gcd(self.stride, self.dilation)

    @property
    def output_step(self) -> int:
        """The distance between the outputs that two neighbouring taps of one phase read."""
        return self.dilation // gcd(self.stride, self.dilation)

    @property
    def most_phase_taps(self) -> int:
        return ceil_div(self.filter, self.tap_step)

    @property
    def nearest(self) -> int:
        """The lowest distance from a cell to an output that it reads."""
        return ceil_div(self.left_pad - self.window + 1, self.stride)

    @property
    def halo(self) -> int:
        """How far the last output that a cell reads lies beyond the nearest one."""
        return ceil_div(self.left_pad, self.stride) - self.nearest

    def outputs_inside(self, tap: int) -> range:
        """The outputs for which `tap` does not fall in the padding."""
        shift = self.left_pad - tap * self.dilation
        last = min(self.output - 1, (self.input - 1 + shift) // self.stride)
        return range(max(0, ceil_div(shift, self.stride)), last + 1)

    @property
    def products(self) -> int:
        """The number of pairs of output and tap that read the input rather than the padding."""
        return sum(len(self.outputs_inside(tap)) for tap in range(self.filter))

    @property
    def used_inputs(self) -> int:
        """The number of inputs that some window reads."""
        count = 0
        # Taps with one remainder modulo the stride read overlapping runs of one phase's cells.
        for first_tap in range(min(self.filter, self.tap_step)):
            covered = 0
            for tap in range(first_tap, self.filter, self.tap_step):
                if inside := self.outputs_inside(tap):
                    shift = (tap * self.dilation - self.left_pad) // self.stride
                    count += max(0, inside.stop + shift - max(inside.start + shift, covered))
                    covered = max(covered, inside.stop + shift)
        return count

    @property
    def used_outputs(self) -> int:
        """The number of outputs whose window reaches the input."""
        count = covered = 0
        for tap in reversed(range(self.filter)):
            if inside := self.outputs_inside(tap):
                count += max(0, inside.stop - max(inside.start, covered))
                covered = max(covered, inside.stop)
        return count
