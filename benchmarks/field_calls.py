"""The calls of the field test, with the strides and gradients that they have in their models.

`python -m benchmarks.field_calls` reads those again from the models, on the meta device, and
rewrites `field_calls.jsonl`. The file itself says which calls belong to the test.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from benchmarks.layers import run
from benchmarks.models import MODELS, built
from ckprof.profiler.torch.operators.convolution_problems import is_channels_last
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.registry.errors import InputError

PATH = Path(__file__).with_suffix(".jsonl")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "conv2d": torch.conv2d,
    "conv3d": torch.conv3d,
    "linear": torch.nn.functional.linear,
    "addmm": torch.addmm,
    "scaled_dot_product_attention": torch.nn.functional.scaled_dot_product_attention,
}
_NAMES = {function: name for name, function in FUNCTIONS.items()}


@dataclass(frozen=True)
class FieldCall:
    """A tensor among the arguments is a dict of its shape, strides, dtype and need of gradients."""

    model: str
    function: str
    count: int
    args: list[Any]
    kwargs: dict[str, Any]

    @property
    def arguments(self) -> str:
        """The shapes and the options, in one line."""

        def word(value: Any) -> str:
            if isinstance(value, dict):
                return "x".join(map(str, value["shape"]))
            return str(tuple(value) if isinstance(value, list) else value)

        named = (f"{name}={word(value)}" for name, value in self.kwargs.items())
        return " ".join((*map(word, self.args), *named))

    @property
    def key(self) -> tuple[str, str, str]:
        return self.model, self.function, self.arguments

    def operands(self, generator: torch.Generator) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, with random tensors on the generator's device."""

        def made(value: Any) -> Any:
            return _random(value, generator) if isinstance(value, dict) else value

        return list(map(made, self.args)), {name: made(it) for name, it in self.kwargs.items()}


def _random(described: dict[str, Any], generator: torch.Generator) -> Any:
    """A boolean mask hides half of the keys, at random."""
    shape, strides, dtype = described["shape"], described["strides"], described["dtype"]
    if dtype == "bool":
        numbers = _random(described | {"dtype": "float32"}, generator)
        meta = TensorMeta(shape, strides, torch.bool, generator.device)
        return meta.copy_of(numbers > 0)
    meta = TensorMeta(shape, strides, getattr(torch, dtype), generator.device)
    return meta.random(generator).requires_grad_(described["gradient"])


def read_calls(path: Path = PATH) -> list[FieldCall]:
    return [FieldCall(**json.loads(line)) for line in path.read_text().splitlines()]


def _described(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return list(value) if isinstance(value, tuple) else value
    return {
        "shape": list(value.shape),
        "strides": list(value.stride()),
        "dtype": str(value.dtype).removeprefix("torch."),
        "gradient": value.requires_grad and torch.is_grad_enabled(),
    }


class _Recorder(torch.overrides.TorchFunctionMode):
    """Records the calls, and gives their results the layouts that they would have on a GPU."""

    def __init__(self, model: str) -> None:
        super().__init__()
        self.model = model
        self.calls: list[FieldCall] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None):
        kwargs = kwargs or {}
        if function is torch.Tensor.__bool__:
            return False  # The models ask only whether a mask is all ones, and none is.
        result = function(*args, **kwargs)
        if not (name := _NAMES.get(function)):
            return result
        named = {key: _described(value) for key, value in kwargs.items()}
        self.calls.append(FieldCall(self.model, name, 1, list(map(_described, args)), named))
        if name.startswith("conv") and is_channels_last(*map(TensorMeta.of, args[:2])):
            return result.movedim(1, -1).contiguous().movedim(-1, 1)
        if name.endswith("attention") and args[0].stride(1) < args[0].stride(2):
            return result.transpose(1, 2).contiguous().transpose(1, 2)
        return result


def recorded(keys: Iterable[tuple[str, str, str]]) -> list[FieldCall]:
    """The first call that has each key, with the number of such calls in its model's step."""
    keys, calls = list(keys), []
    for name in dict.fromkeys(model for model, *_ in keys):
        subject = built(MODELS[name], "meta")
        with torch.set_grad_enabled(subject.labels is not None), _Recorder(name) as recorder:
            subject.model(*subject.inputs)
        calls += recorder.calls
    counts, firsts = Counter(it.key for it in calls), {it.key: it for it in reversed(calls)}
    if missing := [" ".join(key) for key in keys if key not in firsts]:
        raise InputError("the models no longer make these calls:\n  " + "\n  ".join(missing))
    return [FieldCall(**asdict(firsts[key]) | {"count": counts[key]}) for key in keys]


def write_calls(calls: Iterable[FieldCall]) -> None:
    PATH.write_text("".join(json.dumps(asdict(call)) + "\n" for call in calls))


def main() -> int:
    write_calls(recorded(call.key for call in read_calls()))
    return 0


if __name__ == "__main__":
    run(main)
