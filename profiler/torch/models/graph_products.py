"""Gives the convolutions and products of a graph of ATen's operators to our kernels."""

import operator
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from ckprof.profiler.torch.models.graph_judge import POLICY, Example, Judge, Question
from ckprof.profiler.torch.operators.convolution import general_convolution
from ckprof.profiler.torch.operators.convolution_problems import (
    DATA,
    FORWARD,
    WEIGHT,
    Geometry,
    is_channels_last,
)
from ckprof.profiler.torch.operators.matmul import Matmul
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import Step
from ckprof.registry.errors import InputError, UnsupportedError, refuse_unless

aten = torch.ops.aten


class _Offer(NamedTuple):
    """A call of one of our operators, which gives the same tensor as `replaced`."""

    replaced: Node
    operator: Any
    arguments: tuple[Any, ...]
    question: Question

    def fake_arguments(self) -> tuple[Any, ...]:
        """They hold the values that the compiler keeps for nodes, in place of real results."""
        return tuple(map_arg(self.arguments, lambda it: it.meta["val"]))

    def fake_result(self) -> Tensor:
        with self.replaced.meta["val"].fake_mode:
            return self.operator(*self.fake_arguments())

    def keeps_layout(self) -> bool:
        """Otherwise the graph would need a copy."""
        ours, theirs = (Example.of(it) for it in (self.fake_result(), self.replaced.meta["val"]))
        return ours.meta.has_layout_of(theirs.meta)


def replace_products(judge: Judge, graph: Graph, converts_layouts: bool) -> None:
    """`converts_layouts` says that Inductor makes the convolutions of images channels-last."""
    offers: list[_Offer] = []
    for node in graph.nodes:
        with suppress(InputError, UnsupportedError):
            if converts_layouts and not judge.force and _is_channels_first_convolution(node):
                continue  # A race in this layout would not meet the kernel that Inductor runs.
            offers += filter(_Offer.keeps_layout, _offers(node))
    answers = judge.answers([each.question for each in offers])
    replacements: dict[Node, Node] = {}
    for offer in (each for each, is_ours in zip(offers, answers, strict=True) if is_ours):
        old, arguments = (
            offer.replaced,
            map_arg(offer.arguments, lambda it: replacements.get(it, it)),
        )
        with graph.inserting_before(old):
            replacements[old] = new = graph.call_function(offer.operator, arguments)
        new.meta["val"] = offer.fake_result()
        # Without this, Inductor could pass the operands in any layout.
        new.meta["eager_input_vals"] = offer.fake_arguments(), {}
        old.replace_all_uses_with(new)
    for old in replacements:
        _erase(old)


def _is_channels_first_convolution(node: Node) -> bool:
    if node.target is not aten.convolution.default:
        return False
    x, w = (Example.of(it.meta["val"]).meta for it in node.args[:2])
    return len(x.shape) == 4 and not is_channels_last(x, w)


def _erase(node: Node) -> None:
    """One call of ATen gives all the gradients of a convolution. It keeps those that are read."""
    sources = node.args[:1] if node.target is operator.getitem else ()
    node.graph.erase_node(node)
    for source in sources:
        read = {each.args[1] for each in source.users}
        source.update_arg(len(source.args) - 1, [index in read for index in range(3)])
        source.meta["val"] = tuple(
            it if index in read else None for index, it in enumerate(source.meta["val"])
        )
        if not read:
            node.graph.erase_node(source)


def _offers(node: Node) -> Iterator[_Offer]:
    ours = torch.ops.ckprof
    if node.target in (aten.mm.default, aten.bmm.default, aten.addmm.default):
        refuse_unless(all(it == 1 for it in node.kwargs.values()), "alpha and beta are not 1")
        *bias, a, b = node.args
        tensors = a, b, bias[0] if bias else None
        question = Question(_product_step, _examples(*tensors))
        yield _Offer(node, ours.matmul.default, (*tensors, [True], POLICY), question)
    elif node.target is aten.convolution.default:
        question = _convolution_question(FORWARD, *node.args)
        yield _Offer(node, ours.convolution.default, (*node.args, [True], POLICY), question)
    elif node.target is aten.convolution_backward.default:
        dy, x, w, _, *geometry, _ = node.args
        for user in node.users:
            if (direction := user.args[1] + 1) in (DATA, WEIGHT):
                question = _convolution_question(direction, x, w, dy, *geometry)
                arguments = x, w, dy, *geometry, direction, POLICY
                yield _Offer(user, ours.convolution_gradient.default, arguments, question)


def _examples(*nodes: Node | None) -> tuple[Example | None, ...]:
    return tuple(it and Example.of(it.meta["val"]) for it in nodes)


def _product_step(a: Tensor, b: Tensor, bias: Tensor | None) -> Step:
    return Matmul(a, b, bias).steps()[0]


def _convolution_question(
    direction: int, x: Node, w: Node, last: Node | None, *rest: Any
) -> Question:
    geometry = Geometry.of(rest)
    numbers = (*geometry.stride, *geometry.padding, *geometry.dilation, *geometry.output_padding)
    refuse_unless(all(type(it) is int for it in (*numbers, geometry.groups)), "it is symbolic")
    lists = geometry.stride, geometry.padding, geometry.dilation
    refuse_unless(all(len(it) == x.meta["val"].dim() - 2 for it in lists), "a list is short")
    return Question(_convolution_step, (direction, geometry, *_examples(x, w, last)))


def _convolution_step(
    direction: int, geometry: Geometry, x: Tensor, w: Tensor, last: Tensor | None
) -> Step:
    """`last` is the bias forward, and dy backward."""
    bias = last if direction == FORWARD else None
    call = general_convolution(x.requires_grad_(), w.requires_grad_(), bias, *geometry)
    refuse_unless(call.tensors[0] is x, "output_padding is not under the stride")
    step = call.steps()[direction]
    if direction != FORWARD:
        return step._replace(operands=(*step.operands[:2], TensorMeta.of(last)))
    if bias is None:
        return step
    # Inductor adds a bias in the kernel that follows, where it costs nothing.
    theirs = partial(_without_bias, geometry)
    return step._replace(direction="forward, with a free bias", theirs=theirs)


def _without_bias(geometry: Geometry, x: Tensor, w: Tensor, _: Tensor) -> Tensor:
    return torch.convolution(x, w, None, *geometry)
