"""Judges an operator, with its gradients, against PyTorch's own in fp64."""

from functools import partial
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

import ckprof.torch  # noqa: E402  # isort: skip

FORCED = {"top": 1, "min_gain_us": None}

# Tests that judge the result themselves save the seconds that each kernel's check would take.
unchecked = SimpleNamespace(
    **{
        name: partial(getattr(ckprof.torch, name), check=False)
        for name in ("convolution", "matmul", "attention")
    }
)


def randoms(*shapes, dtype=torch.float16, device="cpu"):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(device, dtype) for shape in shapes]


def with_gradients(function, tensors):
    leaves = [each.detach().requires_grad_(each.is_floating_point()) for each in tensors]
    output = function(*leaves)
    [seed] = randoms(output.shape, dtype=torch.bfloat16, device=output.device)
    learning = [each for each in leaves if each.requires_grad]
    return [output, *torch.autograd.grad(output, learning, seed.to(output.dtype))]


def assert_agrees(ours, theirs, tensors, roundings=2):
    """Each rounding moves a value by at most half of eps, and these are random, not aligned."""
    exact = [each.double() if each.is_floating_point() else each for each in tensors]
    found = with_gradients(ours, tensors)
    for result, expected in zip(found, with_gradients(theirs, exact), strict=True):
        assert result.shape == expected.shape
        bound = roundings * torch.finfo(found[0].dtype).eps / 2 * expected.norm()
        assert (result - expected).norm() <= bound
    return found


class Block(torch.nn.Module):
    """A grouped convolution twice, attention and a projection."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = torch.nn.Conv2d(32, 32, 3, padding=1, groups=4, bias=False)
        self.norm = torch.nn.BatchNorm2d(32)
        self.second = torch.nn.Conv2d(32, 32, 3, padding=1, groups=4, bias=False)
        self.head = torch.nn.Linear(32, 16)

    def forward(self, x):
        tokens = self.second(self.norm(self.first(x))).flatten(2).mT[:, None]
        return self.head(torch.nn.functional.scaled_dot_product_attention(tokens, tokens, tokens))


def block_and_input(device="cpu"):
    [x] = randoms((2, 32, 6, 5), device=device)
    model = Block().to(device, torch.float16, memory_format=torch.channels_last)
    return model, x.to(memory_format=torch.channels_last)


def step(model, x):
    """The output, and the gradients of all parameters."""
    output = model(x)
    [seed] = randoms(output.shape, dtype=torch.bfloat16, device=output.device)
    return [output, *torch.autograd.grad(output, list(model.parameters()), seed.to(output.dtype))]


def assert_same_step(found, expected):
    """Five layers round in each direction, on both sides."""
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).float().norm() <= 10 * 2**-11 * theirs.float().norm()
