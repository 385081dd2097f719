"""CK's contraction kernel. Its string has had three different lengths."""

from collections.abc import Iterator

from ckprof.profiler.io.importing.classic import TILE
from ckprof.profiler.io.importing.forms import Dialect, Form, listed
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.profiler.io.importing.tiles import block_counterpart
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.contraction.problem import TYPES
from ckprof.registry.ops.contraction.tiled import TiledContraction

_KERNEL = "DeviceContractionMultipleD_Xdl_CShuffle"
_RANKS = ("modes_m", "modes_n", "modes_k")
_AXES = {"kk": "2, 2", "kn": "2, 1", "mk": "1, 2", "mn": "1, 1"}
"""What the vectors of A and of B run along: 1 is M or N, and 2 is K."""


def _forms(layout: str) -> Iterator[Form]:
    def form(instruction: str, transfers: str = "", short: Form | None = None) -> Form:
        names = f"{' '.join(_RANKS)} {TILE} {instruction} a_k1 b_k1 axes {transfers}"
        template = listed(_KERNEL, names).replace("{axes}", _AXES[layout])
        return Form(template, {"layout": layout}, short)

    yield form("")
    yield (thirteen := form("warp_tile_m warp_tile_n"))
    yield form(
        "warp_tile_m warp_tile_n", "vector_size_a vector_size_b lds_pad_a lds_pad_b", thirteen
    )


def _translate(ck: Parameters, target: Target) -> Counterpart:
    # Every instance takes up to six modes of each kind.
    ck.ignore(*_RANKS)
    ck.types = TYPES
    own = {"layout": ck.take("layout"), "compute_type": "native", "permutes": False}
    return block_counterpart(TiledContraction, own, ck, target)


DIALECTS = (
    Dialect(
        TiledContraction.op,
        _translate,
        tuple(form for layout in _AXES for form in _forms(layout)),
        lambda word: word.lower() if word.lower() in _AXES else None,
        usual_layout="kk",
        variants={"contraction": {}},
    ),
)
