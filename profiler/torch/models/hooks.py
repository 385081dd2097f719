"""Finds out whether a hook would see a module's call.

No public function says so, but the handle of a hook refers to the dictionary that holds it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from torch.nn import Module
from torch.nn.modules import module as modules
from torch.utils.hooks import RemovableHandle

from ckprof.profiler.torch.operators.internals import with_own_globals

_KINDS = ("forward_pre", "forward", "full_backward_pre", "full_backward", "backward")


def _dictionaries(registrars: Iterator[Callable[..., RemovableHandle]]) -> Iterator[object]:
    for register in registrars:
        # The last two kinds share a dictionary, and PyTorch refuses whichever comes second.
        with suppress(RuntimeError), register(print) as handle:
            yield handle.hooks_dict_ref()


def _attributes() -> list[str]:
    probe = Module()
    found = set(map(id, _dictionaries(getattr(probe, f"register_{it}_hook") for it in _KINDS)))
    return [name for name, it in vars(probe).items() if id(it) in found]


_ATTRIBUTES = _attributes()
# The original functions would remember for good which kind of backward hook was registered.
_FOR_ALL_MODULES = list(
    _dictionaries(with_own_globals(getattr(modules, f"register_module_{it}_hook")) for it in _KINDS)
)


def has_hooks(module: Module) -> bool:
    return any(map(vars(module).get, _ATTRIBUTES)) or any(_FOR_ALL_MODULES)
