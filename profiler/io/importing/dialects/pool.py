"""CK's pooling kernels. They see the outputs as M, channels last, and a window as N or K."""

from ckprof.profiler.io.importing.forms import Dialect, Form
from ckprof.profiler.io.importing.parameters import Counterpart, Parameters
from ckprof.registry.errors import InputError, UnsupportedError, refuse_unless
from ckprof.registry.hardware.dtypes import FP8
from ckprof.registry.hardware.targets import Target
from ckprof.registry.ops.pool.direct import DirectPool
from ckprof.registry.ops.pool.problem import POOL_TYPES
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.reading import validated

_CK_WAVE_SIZE = 64
_TILE_KEYS = tuple(
    f"{part}_{axis}" for part in ("thread_tile", "block", "warp", "warp_tile") for axis in "mn"
)
_FORMS = tuple(
    Form(
        f"{kernel}<{{threads}},M_C{{threads_m}}_S{{thread_m}},K_C{{threads_k}}_S{{thread_k}},"
        "InSrcOutDstVectorSize_{vector}>"
    )
    for kernel in ("DevicePool2dFwd_NHWC_NHWC", "DevicePool3dFwd_NDHWC_NDHWC")
)
_REDUCTIONS = {"max": True, "avg": True, "average": True, "min": False, "add": False, "sum": False}


def _classic_tile(ck: Parameters) -> tuple[int, int, int, int]:
    """Return the threads, the threads per window, the vector width and the outputs per block."""
    ck.ignore("thread_k")
    outputs = ck.size("threads_m") * ck.size("thread_m")
    return ck.size("threads"), ck.size("threads_k"), ck.size("vector"), outputs


def _engine_tile(ck: Parameters) -> tuple[int, int, int, int]:
    lanes = {}
    for axis in "mn":
        thread, block, waves, wave = (ck.size(key) for key in _TILE_KEYS if key.endswith(axis))
        refuse_unless(wave % thread == 0, "the wave tile is not a multiple of the thread tile")
        refuse_unless(
            block % (waves * wave) == 0, "the block is not a multiple of the waves' tiles"
        )
        lanes[axis] = wave // thread
    refuse_unless(
        lanes["m"] * lanes["n"] % _CK_WAVE_SIZE == 0,
        "the wave tile does not fill a wave of 64 lanes",
    )
    threads = ck.size("warp_m") * ck.size("warp_n") * _CK_WAVE_SIZE
    slices = ck.size("warp_n") * min(lanes["n"], _CK_WAVE_SIZE)
    return threads, slices, ck.size("thread_tile_m"), ck.size("block_m")


def _translate(ck: Parameters, target: Target) -> Counterpart:
    ck.types = POOL_TYPES
    dtype = target.fp8 if (named := ck.dtype()) == FP8 else named
    refuse_unless(
        ck.word("reduce_op", _REDUCTIONS, "max"), "pooling takes maxima and averages only"
    )
    # These belong to the problem.
    ck.ignore("layout", "output_index", "propagate_nan", "pooling_dim")
    threads, slices, width, outputs = (_classic_tile if "threads" in ck else _engine_tile)(ck)
    vector = widest_vector(dtype, width)
    if vector != width:
        ck.lose(f"a thread's {width} channels become {vector}")
    rows = max(outputs * slices // (threads * width), 1)
    if rows > 1:
        ck.lose(
            "a thread's further outputs " + ("go to other blocks" if slices > 1 else "become rows")
        )
    fields = {
        "threads": threads,
        "vector": vector,
        "slices": slices,
        "rows": rows if slices == 1 else 1,
    }
    try:
        instance = validated(DirectPool, {"dtype": dtype, **fields})
    except InputError as error:
        raise UnsupportedError(str(error)) from None
    instance.require_target(target)
    return Counterpart(instance, ck.lost, frozenset(("dtype", *fields)), adapted=named == FP8)


DIALECTS = (
    Dialect(
        DirectPool.op,
        _translate,
        _FORMS,
        lambda word: "NHWC" if word.lower() in ("nhwc", "ndhwc") else None,
        usual_layout="NHWC",
        variants={"pooling": {}},
        tile_keys=_TILE_KEYS,
    ),
)
