"""Restores the weights that a step changes, as a momentum encoder or a codebook does.

A copy of all weights might not fit, so one run is watched to find those that are written in place.
"""

import re
from collections import defaultdict
from contextlib import ExitStack

from torch import Tensor
from torch.nn import Parameter

from ckprof.profiler.torch.models.calls import Function, InterceptingMode, tensors_in
from ckprof.profiler.torch.operators.eager import Args, Kwargs
from ckprof.profiler.torch.operators.interception import is_plain

_IN_PLACE = re.compile(r"[^_]_(\.|$)|^__(setitem|i\w+)__$")
"""It matches names such as `add_`, `add_.Tensor` and `__iadd__`."""


class Weights:
    """The weights of one run. When `cleanup` ends, each is as it was."""

    def __init__(self, written: set[Parameter], cleanup: ExitStack) -> None:
        """`written` has the weights that earlier runs wrote in place. This run may add to it."""
        self._written, self._cleanup = written, cleanup
        self._by_storage: defaultdict[int, list[tuple[Parameter, Tensor]]] = defaultdict(list)

    def add(self, weight: Parameter) -> None:
        self._cleanup.callback(setattr, weight, "grad", weight.grad)
        weight.grad = None
        if is_plain(weight):
            data = weight.data
            self._cleanup.callback(_rebind, weight, data)
            if weight in self._written:
                self._save(data)
            else:
                self._by_storage[data.untyped_storage().data_ptr()].append((weight, data))

    def before_writing(self, target: Tensor) -> None:
        """The target may be a view of a weight, or have nothing to do with any."""
        try:
            address = target.untyped_storage().data_ptr()
        except RuntimeError:  # It has no storage.
            return
        for weight, data in self._by_storage.pop(address, ()):
            self._written.add(weight)
            self._save(data)

    def _save(self, data: Tensor) -> None:
        self._cleanup.callback(data.copy_, data.clone())


def _rebind(weight: Parameter, data: Tensor) -> None:
    if weight.data_ptr() != data.data_ptr():
        weight.data = data


class WatchingMode(InterceptingMode):
    """Tells `weights` of each tensor that a call is about to write."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weights = weights

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> object:
        for target in tensors_in(_targets(getattr(function, "__name__", ""), args, kwargs)):
            self.weights.before_writing(target)
        return function(*args, **kwargs)


def _targets(name: str, args: Args, kwargs: Kwargs) -> Args:
    given = *args, *kwargs.values()
    if kwargs.get("inplace") or _IN_PLACE.search(name):
        return given[:1]
    if name.startswith("embedding") and kwargs.get("max_norm"):
        return given[1:2]
    return [kwargs.get("out")]
