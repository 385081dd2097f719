"""One instance, compiled for one problem and ready to run in the caller's process."""

import threading
import weakref
from collections.abc import Hashable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from ckprof.profiler.runtime.aliasing import Aliasing, require_distinct
from ckprof.profiler.runtime.arrays import (
    ALIGNMENT,
    DLPACK_KINDS,
    HOST,
    DeviceArray,
    from_dlpack,
    logical_view,
    pending_operation,
    same_layout,
    signature_of,
)
from ckprof.profiler.runtime.devices.base import DeviceInfo, Gpu
from ckprof.profiler.runtime.devices.discovery import compiler_for, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.profiler.runtime.workspaces import enqueue_in_graph, free_all, workspaces_of
from ckprof.profiler.select.choices import Source
from ckprof.profiler.select.store.database import StoreError
from ckprof.profiler.select.store.history import History
from ckprof.profiler.select.store.verdicts import Verdicts
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.problem import Array, Lists, Problem, Tensor, member_name, packed_strides
from ckprof.registry.errors import DeviceError, InputError, UnsupportedError


class Plan:
    """Call it with the problem's tensors by name; it returns the outputs by name.

    Everything is compiled and loaded when the plan is made. Threads may share a plan, and a
    graph that has captured it stays valid after it is gone.
    """

    def __init__(
        self,
        problem: Problem,
        instance: Instance[Any],
        device_info: DeviceInfo,
        split_k: int = 1,
        *,
        checked: bool = False,
        source: Source | None = None,
    ) -> None:
        try:
            program = instance.program(problem, device_info.target, split_k)
        except UnsupportedError as error:
            raise UnsupportedError(f"instance {instance.uid} {error}") from None
        self.problem, self.instance, self.split_k = problem, instance, split_k
        self.device = device_info
        self.source = source
        """What chose it: "store", "actor_critic", "cost_model" or "brute_force"."""
        self._checked = checked
        self.workspace_bytes = program.workspace_bytes
        self._inputs, self._outputs = problem.inputs, problem.outputs
        self._tensors = {**self._inputs, **self._outputs}
        self._device = open_device(device_info)
        self._executable = Executable.build(compiler_for(device_info), program)
        self._loaded = Loaded(self._device, self._executable)
        self._accepted: set[Hashable] = set()
        """The names and signatures of the device arrays that have passed `_accept`."""
        self._array_types: set[type] = set()
        self._lock = threading.Lock()
        self._aliasing = Aliasing(problem, program)
        self._workspaces = workspaces_of(self._device)
        self._defaults: dict[str, int] = {}
        """The addresses of the inputs that a caller may leave out."""
        self._free_defaults = weakref.finalize(
            self, free_all, self._device, self._defaults.values()
        )
        self._free_defaults.atexit = False
        for name, array in problem.default_inputs().items():
            self._defaults[name] = self._device.allocate(self._tensors[name].span_bytes)
            self._copy_in(self._defaults[name], array, self._tensors[name])
        self._required = self._tensors.keys() - self._defaults.keys()

    @property
    def uid(self) -> str:
        return self.instance.uid

    @property
    def checked(self) -> bool:
        """Whether these very binaries have passed a check on this model of device, with this
        problem's types, layouts and options.
        """
        history = History.empty(self.problem, self.device)
        with suppress(StoreError):
            history = History.read(self.problem, self.device, [self.instance])
        keys = [binary.key for binary in self._executable.binaries]
        verdict = Verdicts(self.problem, self.device, history).of(self.instance, self.split_k, keys)
        return verdict.status == "ok" if verdict else self._checked

    def __repr__(self) -> str:
        return f"<Plan {self.uid} split_k={self.split_k} on {self.device.spec}>"

    def __call__(self, *, stream: int = 0, workspace: Any = None, **tensors: Any) -> dict[str, Any]:
        """Enqueue the launches on `stream`, a raw handle. It waits only if NumPy arrays take part.

        NumPy arrays of any strides are copied in and out. Device arrays (DLPack) are used where
        they are, so they must have the problem's strides, and outputs must be passed too.
        """
        if not isinstance(stream, int) or stream < 0:
            raise InputError(f"stream must be a raw handle, an integer; found {stream!r}")
        tensors = self._unlisted(tensors)
        if self._enqueue_familiar(tensors, workspace, stream):
            return type(self._outputs)({name: tensors[name] for name in self._outputs})
        arrays = self._accept(tensors, stream)
        scratch = None if workspace is None else self._accept_workspace(workspace, stream)
        on_host = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
        require_distinct({name: on_host[name] for name in self._outputs if name in on_host})
        addresses = {
            name: array.address
            for name, array in {**arrays, WORKSPACE: scratch}.items()
            if isinstance(array, DeviceArray)
        }
        self._aliasing.require_apart(addresses)
        if on_host and self._capturing_gpu(stream):
            raise InputError(
                f"{', '.join(on_host)} must be on the device while a graph is being captured"
            )
        if not (on_host or isinstance(scratch, np.ndarray)):
            for name, value in _with_workspace(tensors, workspace).items():
                self._accepted.add((name, signature_of(value, stream)[0]))
                self._array_types.add(type(value))
        with self._lock, ExitStack() as cleanup:
            for name, array in on_host.items():
                addresses[name] = self._device.allocate(self._tensors[name].span_bytes)
                cleanup.callback(free_all, self._device, [addresses[name]])
                if name in self._inputs or self.problem.has_padding:
                    self._copy_in(addresses[name], array, self._tensors[name])
            self._enqueue(addresses, stream)
            if on_host:
                self._device.synchronize(stream)
            for name in on_host.keys() & self._outputs.keys():
                self._copy_out(on_host[name], addresses[name], self._tensors[name])
        return type(self._outputs)(
            {name: tensors.get(name, arrays[name]) for name in self._outputs}
        )

    def _enqueue_familiar(self, tensors: dict[str, object], workspace: object, stream: int) -> bool:
        """Enqueue without validating, if arrays with the same signatures were accepted before."""
        if not tensors.keys() >= self._required:
            return False
        addresses, owners = {}, []
        for name, value in _with_workspace(tensors, workspace).items():
            if type(value) not in self._array_types:
                return False
            try:
                signature, addresses[name], owner = signature_of(value, stream)
            except Exception:  # The full validation meets the same error, and explains it.
                return False
            if (name, signature) not in self._accepted or addresses[name] % ALIGNMENT:
                return False
            owners.append(owner)
        self._aliasing.require_apart(addresses)
        with self._lock:
            self._enqueue(addresses, stream)
        return True

    def _enqueue(self, given: Mapping[str, int], stream: int) -> None:
        """Enqueue the launches, adding the workspace and any default inputs that are not given."""
        addresses = {WORKSPACE: 0, **self._defaults, **given}
        size_bytes = 0 if WORKSPACE in given else self.workspace_bytes
        uses_defaults = not given.keys() >= self._defaults.keys()
        gpu = self._capturing_gpu(stream) if size_bytes or uses_defaults else None
        if gpu and uses_defaults:
            # We cannot know when the graph is destroyed, so these small inputs are never freed.
            self._free_defaults.detach()
        if not size_bytes:
            self._loaded.enqueue(addresses, stream)
        elif gpu:
            enqueue_in_graph(gpu, self._loaded, addresses, size_bytes, stream)
        else:
            self._workspaces.enqueue(self._loaded, addresses, size_bytes, stream)

    def _capturing_gpu(self, stream: int) -> Gpu | None:
        """The device, if `stream` is being captured. The default stream cannot be."""
        device = self._device
        return (
            device if stream and isinstance(device, Gpu) and device.is_capturing(stream) else None
        )

    def _unlisted(self, given: dict[str, Any]) -> dict[str, Any]:
        """Where the problem's tensors are lists, `a=[x, y]` stands for `a[0]` and `a[1]`."""
        if not isinstance(self._outputs, Lists):
            return given
        named = {}
        for name, value in given.items():
            if member_name(name, 0) not in self._tensors:
                named[name] = value
                continue
            count = len(self._outputs)
            if not isinstance(value, list | tuple) or len(value) != count:
                raise InputError(f"{name} must be a list of {count} arrays, one for each group")
            named |= {member_name(name, index): item for index, item in enumerate(value)}
        return named

    def _accept(self, given: Mapping[str, object], stream: int) -> "dict[str, Array | DeviceArray]":
        """Validate the caller's tensors, and make NumPy arrays for the outputs that are absent."""
        if unknown := sorted(given.keys() - self._tensors.keys()):
            raise InputError(
                f"unknown tensor {unknown[0]!r}; the plan reads {', '.join(self._inputs)} "
                f"and writes {', '.join(self._outputs)}"
            )
        if absent := [name for name in self._inputs if name in self._required - given.keys()]:
            raise InputError(f"the plan needs the input {', '.join(absent)}")
        arrays = {name: self._as_array(name, value, stream) for name, value in given.items()}
        for name, array in arrays.items():
            _require_match(name, array, self._tensors[name])
        for name, tensor in self._outputs.items():
            if name not in arrays:
                if any(isinstance(array, DeviceArray) for array in arrays.values()):
                    raise InputError(f"with device arrays, pass the output too: {name}=...")
                arrays[name] = logical_view(np.zeros(tensor.span, tensor.dtype), tensor)
            elif isinstance(output := arrays[name], np.ndarray) and not output.flags.writeable:
                raise InputError(f"{name} is an output, but the array is read-only")
        return arrays

    def _as_array(self, name: str, value: Any, stream: int) -> "Array | DeviceArray":
        if isinstance(value, np.ndarray):
            return value
        if not hasattr(value, "__dlpack_device__"):
            raise InputError(
                f"{name} must be a NumPy array or support DLPack; found {type(value).__name__}"
            )
        if operation := pending_operation(value):
            raise InputError(
                f"{name} has PyTorch's {operation} bit set, so its memory does not hold its "
                f"values; pass {name}.resolve_{operation}()"
            )
        place = tuple(map(int, value.__dlpack_device__()))
        if place[0] != HOST and self.device.fallback_reason:
            raise DeviceError(
                f"{name} is on a GPU, but the plan is not. {self.device.fallback_reason}\n  The "
                f"emulator (--device {self.device.spec}) takes only arrays in the host's memory."
            )
        kind, _, index = self.device.spec.partition(":")
        if place[0] != HOST and (place[0], str(place[1])) != (DLPACK_KINDS.get(kind), index):
            raise InputError(f"{name} is on another device than the plan's {self.device.spec}")
        try:
            array = np.from_dlpack(value) if place[0] == HOST else from_dlpack(value, stream)
        except (BufferError, RuntimeError) as error:
            raise InputError(f"{name} cannot be shared through DLPack: {error}") from error
        if isinstance(array, DeviceArray) and array.address % ALIGNMENT:
            raise InputError(f"{name} must start on a multiple of {ALIGNMENT} bytes")
        return array

    def _accept_workspace(self, value: object, stream: int) -> "Array | DeviceArray":
        array = self._as_array(WORKSPACE, value, stream)
        if array.nbytes < self.workspace_bytes:
            raise InputError(
                f"workspace has {array.nbytes} bytes, but the plan needs {self.workspace_bytes}"
            )
        if isinstance(array, DeviceArray):
            packed = Tensor(array.shape, packed_strides(array.shape), self.problem.dtype)
            if not same_layout(packed, array.strides):
                raise InputError("workspace must be contiguous")
        return array

    def _copy_in(self, address: int, array: Array, tensor: Tensor) -> None:
        if tensor.size:
            flat = np.empty(tensor.span, tensor.dtype)
            logical_view(flat, tensor)[...] = array
            self._device.upload(address, flat)

    def _copy_out(self, array: Array, address: int, tensor: Tensor) -> None:
        if tensor.size:
            flat = np.empty(tensor.span, tensor.dtype)
            self._device.download(flat, address)
            array[...] = logical_view(flat, tensor)


def _with_workspace(tensors: dict[str, object], workspace: object) -> dict[str, object]:
    return tensors if workspace is None else {**tensors, WORKSPACE: workspace}


def _require_match(name: str, array: "Array | DeviceArray", tensor: Tensor) -> None:
    if array.shape != tensor.shape:
        raise InputError(f"{name} has shape {array.shape}, but the problem needs {tensor.shape}")
    found = array.dtype_name if isinstance(array, DeviceArray) else array.dtype.name
    if found != tensor.element.numpy_name:
        raise InputError(
            f"{name} has dtype {found}, but the problem needs {tensor.element.numpy_name}"
        )
    if isinstance(array, DeviceArray) and not same_layout(tensor, array.strides):
        raise InputError(
            f"{name} has strides {array.strides}, but the problem needs {tensor.strides} "
            "(in elements); device arrays are never copied"
        )
