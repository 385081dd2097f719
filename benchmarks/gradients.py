"""Whether a model with our convolutions swapped in has PyTorch's gradients, by two tests.

The whole step: against the same step in fp32, no parameter's gradient may be more than twice as far
off as it is with PyTorch's own fp16 kernels. A deep network amplifies rounding, so this is coarse.

Each layer: what our kernels gave during that step is compared with fp32 on the very same operands.
It may be off by one rounding to fp16, at the most that a rounding can cost.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch

_LOSS_SCALE = 1024
_MOST_STEP_RATIO = 2
_FEW_ELEMENTS = 4096
"""The error of fewer elements is mostly chance, so smaller parameters are judged together."""
_ROUNDING, _SUBNORMAL_ROUNDING = 2**-11, 2**-25
_DIRECTIONS = ("forward", "backward data", "backward weight")


class Step(NamedTuple):
    images: Any
    labels: Any

    def autocast(self, enabled: bool = True) -> Any:
        return torch.autocast(self.images.device.type, torch.float16, enabled)

    def __call__(self, model: Any, fp16: bool = True) -> None:
        model.zero_grad()
        with self.autocast(fp16):
            loss = torch.nn.functional.cross_entropy(model(self.images), self.labels)
        (loss * _LOSS_SCALE).backward()

    def gradients(self, model: Any, fp16: bool = True) -> list[Any]:
        self(model, fp16)
        found = [each.grad.flatten() for each in model.parameters()]
        small = torch.cat([each for each in found if len(each) < _FEW_ELEMENTS])
        return [small, *(each for each in found if len(each) >= _FEW_ELEMENTS)]


def compared(model: Any, swapped: Any, step: Step, won: set[tuple[str, str]]) -> dict[str, Any]:
    """`won` has the layers and directions that are ours. The last such layer is then broken."""
    with _in_fp32():
        exact = step.gradients(model, fp16=False)

    def step_errors(subject: Any) -> Any:
        pairs = zip(step.gradients(subject), exact, strict=True)
        return torch.stack([(found - right).norm() / right.norm() for found, right in pairs])

    def judged(broken_images: int = 0) -> dict[str, float]:
        with _layer_errors(swapped, won, {last: broken_images}) as shares:
            ours = step_errors(swapped)
        assert len(shares) == len(won)
        return {
            "median_error": ours.median().item(),
            "step_ratio": (ours / theirs).max().item(),
            "layer_share": torch.stack(shares).max().item(),
        }

    theirs = step_errors(model)
    *_, last = (name for name, _ in model.named_modules() if (name, _DIRECTIONS[1]) in won)
    ours, slightly, badly = judged(), judged(1), judged(len(step.images))
    agrees = ours["step_ratio"] <= _MOST_STEP_RATIO and ours["layer_share"] <= 1
    can_fail = badly["step_ratio"] > _MOST_STEP_RATIO and slightly["layer_share"] > 1
    return {
        "torch_median_error": theirs.median().item(),
        "ours": ours,
        "broken_in_one_image": slightly,
        "broken_in_all_images": badly,
        "passed": agrees and can_fail,
    }


def _in_fp32() -> Any:
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False)


@contextmanager
def _layer_errors(
    model: Any, won: set[tuple[str, str]], broken: dict[str, int]
) -> Iterator[list[Any]]:
    """For each direction that is ours, its error as a share of the bound."""
    shares: list[Any] = []

    def judge(name: str, layer: Any, x: Any, y: Any, gradients: Any, incoming: Any) -> None:
        with _in_fp32(), torch.enable_grad():
            x, w = (it.detach().half().float().requires_grad_() for it in (x, layer.weight))
            bias = None if layer.bias is None else layer.bias.detach().half().float()
            exact = layer._conv_forward(x, w, bias)
            answers = exact.detach(), *torch.autograd.grad(exact, (x, w), incoming[0].float())
        for direction, found, right in zip(_DIRECTIONS, (y, *gradients), answers, strict=False):
            if (name, direction) in won:
                bound = _ROUNDING * right.norm() + _SUBNORMAL_ROUNDING * right.numel() ** 0.5
                shares.append((found - right).norm() / bound)

    def watch(name: str, layer: Any, inputs: Any, y: Any) -> None:
        if broken.get(name):
            y.grad_fn.register_hook(partial(_lose_a_column, broken[name]))
        y.grad_fn.register_hook(partial(judge, name, layer, inputs[0].detach(), y.detach().clone()))

    with ExitStack() as hooks:
        for name in {name for name, _ in won}:
            layer = model.get_submodule(name)
            hooks.enter_context(layer.register_forward_hook(partial(watch, name)))
        yield shares


def _lose_a_column(images: int, gradients: Any, incoming: Any) -> None:
    """Break a result in the way that a kernel would if it mishandled the edge of its last tile."""
    gradients[0][:images, ..., -1] = 0
