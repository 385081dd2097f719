"""The implicit-GEMM family of backward weight."""

from math import prod

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.conv.conv_gemm import ConvGemm
from ckprof.registry.conv.copies import copies_of_dw, sum_copies
from ckprof.registry.conv.instance import ConvBwdWeightInstance, batch_parts
from ckprof.registry.conv.problem import ConvBwdWeightProblem
from ckprof.registry.divisor import divisor
from ckprof.registry.errors import refuse_unless
from ckprof.registry.launch import MAX_BLOCKS, Buffer, Deferred, Launch, Program, Runtime
from ckprof.registry.model import remembered
from ckprof.registry.targets import Target

# A shorter slice spends more on filling its pipeline and writing its copy than on its sums.
_FEWEST_STEPS = 6
_WAVES_TRIED = (1, 0.5, 2, 3, 4)
# Finding a row's window takes two divisions, for every load of x.
_GATHER_COST = 1.6


class ImplicitGemmBwdWeight(ConvGemm, ConvBwdWeightInstance):
    """Backward weight as one GEMM per bundle of groups.

    M runs over the channels of dy, N over the taps and the channels of x as one index, and K over
    the output positions. A is dy, and B is x, gathered on the fly. With split-K each slice writes
    an fp32 copy of dw, and a second launch adds them. Merged groups never mix.
    """

    kernel = "implicit_gemm"

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return False, False

    def split_choices(self, problem: ConvBwdWeightProblem, target: Target) -> tuple[int, ...]:
        """As many slices as fill the card once, and then those that fill it less or more often."""
        row_tiles, column_tiles = self._tile_counts(problem)
        tiles, room = row_tiles * column_tiles * self._bundles(problem), self._room(target)
        most = problem.reduction_length // (_FEWEST_STEPS * self.block.k)
        splits = [min(int(waves * room / tiles), most) or 1 for waves in _WAVES_TRIED]
        return tuple(dict.fromkeys(splits))

    @remembered
    def _room(self, target: Target) -> int:
        """The blocks that the card holds at once."""
        _, registers = self._efficiency_and_registers(target)
        resident = target.resident_blocks(self.threads, self._shared_bytes, registers)
        return target.card.compute_units * max(resident, 1)

    def _program(self, problem: ConvBwdWeightProblem, target: Target, split_k: int) -> Program:
        self._require_geometry(problem, problem.k, self.block.m)
        self._require_activation_vectors(problem, k=self.a_vector, c=self.b_vector)
        self._require_im2col(problem, self.c_vector)
        parts = batch_parts(problem, self.offset_bits == 64)
        if split_k == len(parts) == 1:
            return Program((self._launch(problem, target, 1, *parts[0]),))
        launches: list[Launch] = []
        copies = 0
        for images, tensors in parts:
            slices = min(split_k, self._steps(problem, images))
            partials = {**tensors, "dw": copies_of_dw(problem, slices, first=copies)}
            launches.append(self._launch(problem, target, slices, images, partials))
            copies += slices
        return sum_copies(launches, problem, copies)

    def _tile_counts(self, problem: ConvBwdWeightProblem) -> tuple[int, int]:
        rows, columns = self.merged_groups * problem.k, self._im2col_columns(problem)
        return ceil_div(rows, self.block.m), ceil_div(columns, self.block.n)

    def _steps(self, problem: ConvBwdWeightProblem, images: int) -> int:
        steps = ceil_div(images * prod(problem.output), self.block.k)
        refuse_unless(steps <= MAX_BLOCKS, "the reduction has more than 2^31 steps")
        return steps

    def _launch(
        self,
        problem: ConvBwdWeightProblem,
        target: Target,
        slices: int,
        images: int,
        tensors: dict[str, Buffer],
    ) -> Launch:
        row_tiles, column_tiles = self._tile_counts(problem)
        steps = self._steps(problem, images)
        config = Deferred(
            lambda: {
                **tensors,
                **self._bundle_config(problem, images * prod(problem.output), column_tiles),
                **self._im2col_config(problem),
                "row_tiles": divisor(row_tiles, baked=self._bakes_layer),
                "steps": Runtime(steps),
                "slices": Runtime(slices),
            }
        )
        blocks = row_tiles * column_tiles * self._bundles(problem) * slices
        work = self._work(target, blocks, steps / slices, tensors)
        if not self.pointwise:
            work = work._replace(instructions=_GATHER_COST * work.instructions)
        entry = "implicit_gemm_bwd_weight"
        return self._gemm_launch(
            f"conv/{entry}.hpp", entry, config, blocks, tensors["dw"].dtype, work
        )
