"""The depthwise family of backward data."""

from math import prod
from typing import Literal

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.conv.halo import Core, HaloInstance, patch_reads
from ckprof.registry.conv.problem import ConvBwdDataProblem
from ckprof.registry.conv.tiling import Extents, even_patch
from ckprof.registry.dtypes import TF32
from ckprof.registry.errors import refuse_unless
from ckprof.registry.launch import Work
from ckprof.registry.model import GridField
from ckprof.registry.pipelined import WIDEST_ACCESS_BYTES
from ckprof.registry.targets import Target

_SECTOR_BYTES = 32


class Depthwise(HaloInstance):
    """Backward data for one input channel per group, compiled for one layer.

    A tile of dy is loaded once with its halo. Each thread keeps the weights of a few channels in
    registers and computes a patch of them with plain fp32 multiply-adds. Groups never mix.
    """

    kernel = "depthwise"

    thread_channels: Literal[1, 2, 4] = Field(description="Channels that one thread computes.")
    patch: GridField = Field(
        description="The most cells, down and across, that it computes at once."
    )

    def summary(self) -> str:
        shape = f"{self.thread_channels}/{self.slab_channels}ch {self.patch}/{self.tile_cells}"
        return f"dw {shape} {self._pipeline_word()}"

    def require_target(self, target: Target) -> None:
        refuse_unless(self.dtype != TF32, "tf32 is a type of the matrix unit; use fp32")
        super().require_target(target)

    def _core(self, problem: ConvBwdDataProblem, target: Target) -> Core:
        refuse_unless(problem.c == 1, "needs one input channel per group")
        channels = self.thread_channels
        refuse_unless(problem.g % channels == 0, "G is not a multiple of the vector width")
        threads = self.waves * target.wave_size
        slab = self._slab(problem.g, min(self.slab_channels, threads * channels))
        _, height, width = problem.volume
        across = max(self.patch.n // width.stride, 1)
        patch = Extents(1, 1, even_patch(height, self.patch.m), even_patch(width, across))
        products = prod(problem.filter) * problem.k
        reads = patch_reads(problem, patch) * problem.k
        results = prod(patch) * prod(problem.strides)
        return Core(
            config={"thread_channels": channels, "result_piece": channels},
            groups=slab,
            patch=patch,
            slots=threads // (slab // channels),
            slot_granule=1,
            granule_threads=slab // channels,
            source_pixel_bytes=slab * problem.k * self.dtype.bytes,
            result_pixel_bytes=slab * self.dtype.bytes,
            registers=(products + prod(patch) * width.stride + 2 * problem.k) * channels,
            patch_work=Work(
                instructions=slab
                * (prod(patch) * products + reads + (reads + 3 * results) / channels),
                shared_bytes=reads * slab * max(self.dtype.bytes, 4 / channels),
            ),
        )

    def _slab(self, groups: int, most: int) -> int:
        """The width that wastes least: on padding, on sectors used in part, and on being narrow."""
        granule = WIDEST_ACCESS_BYTES // self.dtype.bytes

        def cost(width: int) -> float:
            slabs, size = ceil_div(groups, width), width * self.dtype.bytes
            return slabs * (
                size + (_SECTOR_BYTES / 2 if size % _SECTOR_BYTES else _SECTOR_BYTES / 4)
            )

        return min(range(granule, min(most, round_up(groups, granule)) + 1, granule), key=cost)
