"""What the problems of layer, RMS, group and batch norm share, in both directions."""

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ckprof.registry.arithmetic import halved
from ckprof.registry.core.launch import Config, Runtime
from ckprof.registry.core.problem import Array, Changes, Problem, Tensor, packed_strides
from ckprof.registry.hardware.dtypes import FP32, DType
from ckprof.registry.mainloops.lines.problem import (
    EMULATED_FLOP,
    Count,
    FloatField,
    Size,
    require_size,
)
from ckprof.registry.mainloops.lines.view import LineView, mode
from ckprof.registry.model import derived
from ckprof.registry.parts.modes import Mode

if TYPE_CHECKING:
    import numpy as np

_LAYOUTS = {"NDHWC": "NHWC", "NWC": "NHWC", "NCDHW": "NCHW", "NCW": "NCHW"}
_PERIOD = 8


class NormProblem(Problem):
    """x has the logical shape [n, c, *input], and gamma and beta have one element per channel."""

    size_fields = ("n", "c", "input", "groups")

    dtype: FloatField
    norm: Literal["layer", "rms", "group", "batch"] = Field(
        default="layer", description="layer, rms, group or batch."
    )
    n: Count = Field(description="Batch size. For a layer or RMS norm, the number of rows.")
    c: Size = Field(description="Channels. For a layer or RMS norm, the length of a row.")
    input: tuple[Size, ...] = Field(
        default=(), max_length=3, description="Size per spatial axis, for a group or batch norm."
    )
    groups: Size = Field(default=1, description="The groups of channels of a group norm.")
    layout: Annotated[
        Literal["NHWC", "NCHW"], BeforeValidator(lambda word: _LAYOUTS.get(str(word), word))
    ] = Field(default="NHWC", description="Memory order of the large tensors.")
    affine: Literal["gamma_beta", "gamma", "none"] = Field(
        default="gamma_beta", description="The parameters that it has. An RMS norm has no beta."
    )
    parameter_type: Literal["native", "fp32"] = Field(
        default="native", description="Type of gamma, beta and their gradients: x's, or fp32."
    )
    residual: bool = Field(
        default=False,
        description="Add a residual: to the result of a batch norm, or to x for the other norms.",
    )
    activation: Literal["none", "relu", "relu6", "silu"] = Field(
        default="none", description="Applied last: none, relu, relu6 or silu."
    )
    training: bool = Field(
        default=True, description="If false, a batch norm uses fixed statistics, as in inference."
    )

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.input and self.norm in ("layer", "rms"):
            raise ValueError(f"{self.norm} norm has no input axes; give its n rows of length c")
        if self.groups > 1 and self.norm != "group":
            raise ValueError(f"groups is for a group norm, but norm is {self.norm}")
        if self.c % self.groups:
            raise ValueError(f"c is {self.c}, which {self.groups} groups do not divide")
        if not (self.training or self.is_batch):
            raise ValueError("training can be false only for a batch norm")
        if self.adds_after and self.activation not in ("none", "relu"):
            raise ValueError("a batch norm with a residual takes the activation relu or none")
        require_size(self.n * self.c * self.pixels)
        if self.norm == "rms" and self.affine == "gamma_beta":
            self._canonicalize(affine="gamma")
        if self.dtype == FP32 or self.affine == "none":
            self._canonicalize(parameter_type="native")
        if not self.input:
            self._canonicalize(layout="NHWC")
        return self

    @property
    def is_batch(self) -> bool:
        return self.norm == "batch"

    @property
    def centred(self) -> bool:
        """Whether the mean is subtracted."""
        return self.norm != "rms"

    @property
    def adds_before(self) -> bool:
        return self.residual and not self.is_batch

    @property
    def adds_after(self) -> bool:
        return self.residual and self.is_batch

    @property
    def pixels(self) -> int:
        return prod(self.input)

    @property
    def count(self) -> int:
        """How many elements share a mean."""
        return self.pixels * (self.n if self.is_batch else self.c // self.groups)

    def like_x(self, element: DType) -> Tensor:
        shape = (self.n, self.c, *self.input)
        if self.layout == "NCHW":
            return Tensor.packed(shape, element)
        image, *spatial, _ = packed_strides((self.n, *self.input, self.c))
        return Tensor(shape, (image, 1, *spatial), element)

    @derived
    def x(self) -> Tensor:
        return self.like_x(self.dtype)

    @derived
    def statistic(self) -> Tensor:
        """The tensor of means, and of all else that there is one of for each mean."""
        shapes = {"batch": (self.c,), "group": (self.n, self.groups)}
        return Tensor.packed(shapes.get(self.norm, (self.n,)), FP32)

    @property
    def statistics(self) -> dict[str, Tensor]:
        return dict.fromkeys(("mean", "rstd") if self.centred else ("rstd",), self.statistic)

    @property
    def parameters(self) -> dict[str, Tensor]:
        tensor = Tensor.packed((self.c,), FP32 if self.parameter_type == "fp32" else self.dtype)
        return {} if self.affine == "none" else dict.fromkeys(self.affine.split("_"), tensor)

    @derived
    def modes(self) -> tuple[Mode, ...]:
        """The pixels, the channels of a group, the groups and the images."""
        groups = self.c if self.is_batch else self.groups
        members = self.c // groups
        pixel, channel = (1, self.pixels) if self.layout == "NCHW" else (self.c, 1)
        return (
            mode(self.pixels, pixel),
            mode(members, channel, channel=1),
            mode(groups, members * channel, result=1, channel=members),
            mode(self.n, self.c * self.pixels, result=0 if self.is_batch else groups),
        )

    @derived
    def planes(self) -> LineView:
        """The lines for a split schedule. A group norm has one for each channel of each image.

        A vector of neighbouring channels may then belong to several groups.
        """
        if self.norm == "group" and self.pixels > 1:
            return LineView.of(self.modes, lambda each: each is not self.modes[0])
        return LineView.by(self.modes, "result")

    @property
    def options_config(self) -> Config:
        return {
            "centred": self.centred,
            "training": self.training,
            **{name: self.activation == name for name in ("relu", "relu6", "silu")},
            "inverse_count": Runtime(1 / max(self.count, 1), "float"),
        }

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        """Every other channel lies around a ReLU6's upper corner, so that a check sees both."""
        if self.activation != "relu6" or "beta" not in self.inputs:
            return {}
        beta = random.integers(-1, 2, self.c) if exact else random.uniform(-1, 1, self.c)
        beta[::2] += 6
        return {"beta": beta}

    @property
    def flop(self) -> int:
        """CK has no formula. This counts eight operations for each element."""
        return 8 * self.x.size

    @property
    def needed_flop(self) -> int:
        return 0

    @property
    def reduction_length(self) -> int:
        return self.count

    @property
    def traits(self) -> dict[str, Any]:
        return super().traits | {"ndim": len(self.input)}

    def _description(self, *notes: str) -> str:
        words = (
            f"{self.dtype} {self.norm} norm" + f" {self.layout}" * bool(self.input),
            f"N={self.n} C={self.c}" + f" G={self.groups}" * (self.norm == "group"),
            "x".join(map(str, self.input)),
            {"none": "no gamma", "gamma": "no beta" * self.centred}.get(self.affine, ""),
            "fp32 parameters" * (self.parameter_type == "fp32"),
            "residual" * self.residual,
            self.activation * (self.activation != "none"),
            "inference" * (not self.training),
            *notes,
        )
        return ", ".join(filter(None, words))

    def with_batch(self, batch: int) -> Self:
        return self.changed(n=batch)

    def cuts(self, flop: int) -> Iterator[Changes]:
        """The number of lines is cut before their length."""
        if EMULATED_FLOP * self.x.size <= flop:
            return
        fewer_images = {"n": halved(self.n, 1, 3)}
        fewer_channels = {"c": halved(self.c, _PERIOD * self.groups, _PERIOD * self.groups)}
        yield fewer_channels if self.is_batch else fewer_images
        yield fewer_images
        for axis, size in sorted(enumerate(self.input), key=lambda pair: -pair[1]):
            smaller = halved(size, _PERIOD, _PERIOD)
            yield {"input": (*self.input[:axis], smaller, *self.input[axis + 1 :])}
        if self.groups > 3:
            groups = halved(self.groups, 1, 3)
            yield {"groups": groups, "c": self.c // self.groups * groups}
        yield fewer_channels
