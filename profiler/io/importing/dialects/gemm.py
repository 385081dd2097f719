"""CK's GEMM kernels. Batches, fused epilogues and C's type belong to the problem here."""

from ckprof.profiler.io.importing.classic import INSTRUCTION, SHUFFLE, TILE, UNIVERSAL
from ckprof.profiler.io.importing.forms import Dialect, Form, listed
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.profiler.io.importing.tiles import block_counterpart
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.gemm.problem import LAYOUT_LETTERS
from ckprof.registry.ops.gemm.stream_k import StreamK
from ckprof.registry.ops.gemm.tiled import Grouped, Tiled
from ckprof.registry.reading import Scalar, quoted

_LOOP = " LoopScheduler: {scheduler}, PipelineVersion: {pipeline}"
_SHUFFLED = f"{TILE} a_k1 b_k1 {INSTRUCTION} vector_size_a vector_size_b {SHUFFLE}"
_PACKED = f"block_size tile_m tile_n k0 k1 {INSTRUCTION}"
_UNSHUFFLED = {"epilogue": "default"}
_ENGINE_NAME = (
    "{dtype}_{layout}_{pipeline}_{epilogue}_{scheduler}_{pad_m}_{pad_n}_{pad_k}_{persistent}_"
    "{tile_m}x{tile_n}x{tile_k}_{warp_m}x{warp_n}x{warp_k}_"
    "{warp_tile_m}x{warp_tile_n}x{warp_tile_k}"
)
_STREAM_K = {"streamk_enabled": True}
_VECTORS = "_vec{vector_size_a}_{vector_size_b}_{vector_size_c}"
# The last parameter takes all that is left of the name, so the longer endings come first.
_ENGINE_SUFFIXES = {
    "_streamk_{reduction_strategy}": _STREAM_K,
    "_streamk": _STREAM_K,
    _VECTORS + "_{suffix}": {},
    _VECTORS: {},
    "_{suffix}": {},
    "": {},
}
_FORMS = (
    Form(f"DeviceGemmXdlUniversal<{{padding}}, {{layout}}>{UNIVERSAL}"),
    Form(f"DeviceBatchedGemmXdlUniversal<{{padding}}, {{layout}}>{UNIVERSAL}"),
    Form(listed("DeviceGemm_Xdl_CShuffle", f"padding {_SHUFFLED}", _LOOP)),
    Form(listed("DeviceGemmMultipleD_Xdl_CShuffle", f"{_SHUFFLED} padding", _LOOP)),
    Form(
        listed(
            "DeviceGemmXdl",
            f"{_PACKED} vector_size_a lds_vector_a vector_size_b lds_vector_b",
            f" NumPrefetch: {{prefetch_stages}},{_LOOP}",
        ),
        _UNSHUFFLED,
    ),
    Form(
        "GemmXdlSplitKCShuffle_{padding}_{layout}_B{block_size}_"
        "Vec{vector_size_a}x{vector_size_b}x{vector_size_c}_{tile_m}x{tile_n}x{k0}x{k1}" + _LOOP,
        {"atomic": True},
    ),
    Form(
        listed("DeviceBatchedGemmXdl", _PACKED).replace(">", ", >")
        + f" NumGemmKPrefetchStage: {{prefetch_stages}},{_LOOP}",
        _UNSHUFFLED,
    ),
    *(
        Form(f"{prefix}{_ENGINE_NAME}{suffix}", implied)
        for prefix in ("", "gemm_")
        for suffix, implied in _ENGINE_SUFFIXES.items()
    ),
)
_GROUPED_FORMS = (Form(listed("DeviceGroupedGemm_Xdl", f"{_SHUFFLED} padding")),)


def _layout_named(word: str) -> str | None:
    """From `RCR`, `mk_nk`, or `rcrr`, whose last letter is for the D matrices."""
    word = word.lower()
    if word[3:] in ("", "r") and word[:3] in LAYOUT_LETTERS:
        return LAYOUT_LETTERS[word[:3]]
    return word if word in LAYOUT_LETTERS.values() else None


def _fields(ck: Parameters) -> dict[str, Scalar]:
    layout = ck.take("layout")
    refuse_unless(
        layout in LAYOUT_LETTERS.values(), f"there is no layout {quoted(layout)}; C is row-major"
    )
    ck.need("weight_type", ck.take("dtype"))
    ck.ignore("output_type")
    return {"layout": layout}


def _translate(ck: Parameters, target: Target) -> Counterpart:
    is_stream_k = ck.flag("streamk_enabled")
    ck.lose("stream-K adds its pieces in order, in a second launch", "reduction_strategy")
    if ck.flag("persistent"):
        ck.lose("a persistent kernel becomes one whose blocks end with their work")
    if is_stream_k:
        return block_counterpart(StreamK, _fields(ck), ck, target)
    reduction = {"reduction": "atomic"} if ck.flag("atomic") else {}
    return block_counterpart(Tiled, {**_fields(ck), **reduction}, ck, target)


def _translate_grouped(ck: Parameters, target: Target) -> Counterpart:
    fields = {**_fields(ck), "persistent": ck.flag("persistent")}
    return block_counterpart(Grouped, fields, ck, target)


DIALECTS = (
    Dialect(
        Tiled.op,
        _translate,
        _FORMS,
        _layout_named,
        usual_layout="mk_nk",
        variants={"gemm": {}, "gemm_streamk": _STREAM_K, "gemm_universal_streamk": _STREAM_K},
    ),
    Dialect(
        Grouped.op,
        _translate_grouped,
        _GROUPED_FORMS,
        _layout_named,
        usual_layout="mk_nk",
        variants={"grouped_gemm": {}},
    ),
)
