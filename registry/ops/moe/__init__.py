"""The mixture of experts."""

from ckprof.registry.core.operation import Operation
from ckprof.registry.hardware.dtypes import BF16
from ckprof.registry.ops.moe.hopper import HopperMoe
from ckprof.registry.ops.moe.problem import MOE_TYPES, MoeProblem
from ckprof.registry.ops.moe.tiled import TiledMoe

OPERATIONS = (
    Operation(
        problem=MoeProblem,
        kernels=(TiledMoe, HopperMoe),
        aliases=(),
        example=MoeProblem(dtype=BF16, tokens=512, experts=8, top_k=2, n=14336, k=4096),
        example_name="Mixtral 8x7B's up projection",
        samples=tuple(
            MoeProblem.model_construct(
                dtype=dtype, layout=layout, tokens=70, experts=3, top_k=2, n=80, k=k
            )
            for dtype in MOE_TYPES.values()
            # fp8 on wgmma needs a long K.
            for k in (144, 4112)
            for layout in ("mk_nk", "mk_kn")
        ),
    ),
)
