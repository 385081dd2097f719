"""The direct family of backward data, for narrow groups."""

from math import gcd, prod
from typing import Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.atoms import ATOMS, Atom, AtomField
from ckprof.registry.conv.halo import Core, HaloInstance, even_share, patch_reads
from ckprof.registry.conv.problem import ConvBwdDataProblem
from ckprof.registry.conv.tiling import Extents, even_patch, spread_pixels
from ckprof.registry.errors import refuse_unless
from ckprof.registry.launch import Work
from ckprof.registry.pipelined import (
    WIDEST_ACCESS_BYTES,
    matrix_efficiency,
    require_atom,
    require_atom_type,
    widest_vector,
)
from ckprof.registry.targets import Target


class Direct(HaloInstance):
    """Backward data for narrow groups, compiled for one layer.

    A tile of dy is loaded once with its halo, each tap is a constant offset into it, and the
    weights stay in registers. Groups too narrow for the matrix instruction are merged, so a NaN or
    infinity in one group's dy can reach the dx of its neighbours.
    """

    kernel = "direct"

    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    wave_channels: int = Field(
        ge=4, le=128, description="Channels of dx that one wave computes and holds the weights of."
    )
    strip: int = Field(
        ge=1, le=16, description="The most cells above each other that share their reads of dy."
    )

    @model_validator(mode="after")
    def _instruction_suits(self) -> Self:
        require_atom_type(self.atom, self.dtype)
        if self.atom.group_waves > 1 or not self.atom.uses_matrix_unit:
            raise ValueError(f"{self.atom} cannot take its weights from registers")
        columns = self.atom.tile[1]
        require_multiple("wave_channels", self.wave_channels, of=columns, because=str(self.atom))
        return self

    def summary(self) -> str:
        shape = f"{self.wave_channels}/{self.slab_channels}ch {self.strip}/{self.tile_cells}"
        return f"direct {shape} {self._pipeline_word()}"

    def require_target(self, target: Target) -> None:
        require_atom(self.atom, target)
        super().require_target(target)

    def _core(self, problem: ConvBwdDataProblem, target: Target) -> Core:
        size, wave_size = self.dtype.bytes, self.atom.wave_size
        merged = self._merged_groups(problem)
        bundle_k, bundle_c = merged * problem.k, merged * problem.c
        bundle_waves = ceil_div(bundle_c, self.wave_channels)
        most_bundles = min(self.waves // bundle_waves, self.slab_channels // bundle_c)
        refuse_unless(most_bundles > 0, "a group is wider than its block")
        bundles = even_share(ceil_div(problem.g, merged), most_bundles)
        channel_waves = bundles * bundle_waves

        _, height, width = problem.volume
        patch = Extents(1, 1, even_patch(height, self.strip), 1)
        rows, columns = self.atom.tile
        tail = self._tail_atom(bundle_k % self.atom.k, target)
        depth = bundle_k // self.atom.k * self.atom.k + (tail.k if bundle_k % self.atom.k else 0)
        weights = prod(problem.filter) * depth * self.wave_channels
        sums = patch.height * width.stride * rows * self.wave_channels
        repeat = self.atom.a_repeat
        lane_channels = self.wave_channels // columns * self.atom.c_per_lane
        reads = patch_reads(problem, patch) * depth * channel_waves
        return Core(
            config={
                "Atom": self.atom,
                "TailAtom": tail,
                "c": problem.c,
                "merged_groups": merged,
                "slab_bundles": bundles,
                "wave_channels": self.wave_channels,
                "result_piece": widest_vector(
                    self.dtype, lane_channels, bundle_c, problem.g * problem.c
                ),
            },
            groups=bundles * merged,
            patch=patch,
            slots=self.waves // channel_waves * rows,
            slot_granule=rows,
            granule_threads=channel_waves * wave_size,
            source_pixel_bytes=spread_pixels(
                bundles * bundle_k * size,
                self._pixel_read_bytes(self.atom if bundle_k >= self.atom.k else tail, target),
            ),
            result_pixel_bytes=spread_pixels(
                bundles * bundle_c * size, self.wave_channels * size, width.stride
            ),
            registers=((weights + 3 * rows * self.atom.k) * size * repeat // 4 + sums) // wave_size,
            patch_work=Work(
                dtype=self.dtype,
                matrix_flop=2 * patch.height * weights * channel_waves,
                matrix_efficiency=matrix_efficiency(self.atom, target),
                instructions=2 * prod(problem.strides) * patch.height * bundles * bundle_c,
                shared_bytes=reads * size,
            ),
        )

    def _merged_groups(self, problem: ConvBwdDataProblem) -> int:
        """As few as make a bundle's dy whole 16-byte rows, and fill a wave if whole groups can."""
        row = WIDEST_ACCESS_BYTES // self.dtype.bytes
        aligned = row // gcd(row, problem.k)
        wave, rest = divmod(self.wave_channels, aligned * problem.c)
        return aligned * (1 if rest else wave)

    def _pixel_read_bytes(self, atom: Atom, target: Target) -> int:
        """What one cycle of the banks takes from each pixel for an operand of `atom`."""
        if atom.lanes == "quads":
            return WIDEST_ACCESS_BYTES
        lane_bytes = min(atom.k_per_lane * self.dtype.bytes, WIDEST_ACCESS_BYTES)
        # With 64 banks a cycle serves lanes from a run of 32, so two read each of 16 pixels.
        return lane_bytes * (2 if target.shared_banks == 64 and atom.n == 16 else 1)

    def _tail_atom(self, remainder: int, target: Target) -> Atom:
        """The shallowest instruction with the same result layout that covers `remainder`."""
        kin = (ATOMS[name] for name in target.atoms)
        suitable = (
            atom
            for atom in kin
            if atom.tile == self.atom.tile
            and atom.group_waves == 1
            and self.dtype in atom.dtypes
            and atom.k >= remainder
        )
        return min(suitable, key=lambda atom: atom.k)
