"""The check that every candidate must pass."""

from collections.abc import Sequence

from ckprof.profiler.measure.checking.case import Case, HostCase, addresses_of
from ckprof.profiler.measure.checking.device_case import DeviceCase, Kit
from ckprof.profiler.measure.checking.memory import POISON, Arena, Region, poison_of
from ckprof.profiler.measure.checking.planting import Plant, plants_for
from ckprof.profiler.runtime.executable import Loaded
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError


class WrongError(CkprofError):
    """A candidate's output is wrong."""


class OutOfBoundsWriteError(WrongError):
    """A candidate wrote outside its outputs, so the checker's data cannot be trusted any more."""


class Checker:
    """The cases of one problem, and the outputs that they share. With a `kit` they use kernels."""

    def __init__(
        self, arena: Arena, problem: Problem, seed: int, kit: Kit | None, verify: bool = True
    ) -> None:
        def case(exact: bool, plants: Sequence[Plant] = ()) -> Case:
            if kit:
                return DeviceCase(arena, problem, seed, exact, kit, plants)
            return HostCase(arena, problem, seed, exact, plants)

        self._arena, self._problem = arena, problem
        self.outputs = {
            name: arena.allocate(tensor.span_bytes) for name, tensor in problem.outputs.items()
        }
        self.real = case(exact=False)
        self.cases = [self.real, case(exact=True)] if verify else []
        if verify and (plants := plants_for(problem, seed)):
            self.cases.append(case(exact=False, plants=plants))
        for checked in self.cases:
            checked.solve()
        arena.device.synchronize(arena.stream)

    def poison_outputs(self, case: Case | None = None) -> None:
        """Poison the outputs. One that is also an input starts as a copy of the case's data."""
        inputs = (case or self.real).inputs
        for name, tensor in self._problem.outputs.items():
            if name in inputs:
                self._arena.copy(self.outputs[name], inputs[name])
            else:
                self._arena.fill(self.outputs[name], poison_of(tensor.element))

    def run(self, loaded: Loaded, case: Case, workspace: Region) -> None:
        """Run on poisoned memory, so that nothing is left of an earlier candidate's answer."""
        self.poison_outputs(case)
        self._arena.fill(workspace, POISON)
        regions = {**case.inputs, **self.outputs, WORKSPACE: workspace}
        loaded.enqueue(addresses_of(regions), self._arena.stream)
        self._arena.device.synchronize(self._arena.stream)

    def judge(self, case: Case, workspace: Region, when: str = "") -> None:
        """Raise `WrongError` unless the outputs are the case's and all else is untouched."""
        for name, region in {**self.outputs, WORKSPACE: workspace, **case.inputs}.items():
            if reason := self._arena.out_of_bounds_write(name, region):
                raise OutOfBoundsWriteError(when + reason)
        if changed := case.changed_input():
            raise OutOfBoundsWriteError(f"{when}changed its input {changed}")
        for name, output in self.outputs.items():
            if reason := case.mismatch(name, output, case.tolerance(name)):
                raise WrongError(when + case.occasion + reason)
