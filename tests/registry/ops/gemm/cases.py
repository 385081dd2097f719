"""Problems that have broken other GEMMs. Each job is a problem, its instances and a split-K."""

from tests.registry.ops.gemm.support import LAYOUTS, gemm, supporting, widest


def tails(target):
    """Sizes that fit no vector or tile, and reductions around the depth of the pipeline."""
    for layout in LAYOUTS:
        for sizes in ((128, 128, 133), (1, 64, 40), (12, 12, 12)):
            problem = gemm(*sizes, layout=layout)
            yield problem, [widest(problem, target, kernel="tiled")], 1
    for pipeline in ("prefetch", "double_buffer", "async"):
        for vector in (1, 8):
            found = supporting(gemm(8, 8, 8), target, pipeline=pipeline, a_vector=vector)
            for instance in found[:1]:
                for steps in range(1, instance.stages + 3):
                    for change in (-vector, 0, vector):
                        yield gemm(24, 40, steps * instance.block.k + change), [instance], 1


def gaps(target):
    """Inputs' gaps hold NaN, and those of the output must stay as they are."""
    for layout in LAYOUTS:
        for pad in (8, 3):
            strides = {f"stride_{name}": 72 + pad for name in ("a", "b", "c", "d0")}
            problem = gemm(40, 56, 72, layout=layout, fusion="add_relu", **strides)
            yield problem, [widest(problem, target)], 1
    for batch in ({"permute": True, "stride_d0": 0}, {"batch_stride_b": (0, -1), "stride_c": 64}):
        problem = gemm(40, 56, 72, fusion="add_relu", batch_count=(2, 3), **batch)
        yield problem, [widest(problem, target)], 1


def empties(target):
    """An empty reduction still has an output. An empty output has nothing to launch."""
    for problem in (
        gemm(40, 56, 0, fusion="bilinear", beta=0.5),
        gemm(40, 56, 0, partition="two_tile"),
        gemm(0, 56, 8),
        gemm(8, 8, 8, batch_count=(0,)),
        gemm((0, 8, 16, 24), (8, 0, 8, 16), (8, 8, 0, 40)),
        gemm((0, 0), (8, 8), (8, 8)),
    ):
        yield problem, [widest(problem, target)], 1


def slices(target):
    """Slices that are short or empty, odd rows, and an epilogue that must be applied once."""
    for sizes, split_k in (((5, 3, 9), 4), ((1, 3, 1), 2), ((33, 17, 100), 3)):
        problem = gemm(*sizes, fusion="add_relu", stride_d0=0)
        yield problem, [widest(problem, target, split_k)], split_k
    for reduction in ("two_stage", "atomic"):
        for sizes, split_k in (((40, 56, 200), 3), ((136, 8, 8), 2)):
            problem = gemm(*sizes, fusion="add_relu", stride_d0=0)
            yield problem, [widest(problem, target, split_k, reduction=reduction)], split_k
    problem = gemm((40, 0, 8), (8, 8, 72), (200, 8, 16), fusion="multiply_multiply")
    for persistent in (False, True):
        yield problem, [widest(problem, target, 3, persistent=persistent)], 3


def stream_k(target):
    """Grids from one block to far more blocks than steps, and than the card can hold."""
    for partition in ("one_tile", "two_tile"):
        for grid in (0, 1, 2, 4, 7, 100_000):
            problem = gemm(264, 264, 104, fusion="add_relu", partition=partition, grid=grid)
            yield problem, [widest(problem, target)], 1


def many_groups(target):
    """More groups than one launch's table holds, and more tiles than a persistent grid."""
    problem = gemm(tuple(range(0, 74, 2)), (16,) * 37, (24,) * 37, fusion="multiply_multiply")
    for persistent in (False, True):
        yield problem, [widest(problem, target, persistent=persistent)], 1


def types(target):
    """Each type with real-valued data, into each kind of output."""
    fp8 = target.fp8.name
    kinds = (
        *({"dtype": name} for name in ("fp32", "tf32", "bf16", "int8", fp8)),
        {"dtype": "int8", "c_dtype": "int32"},
        {"dtype": "fp16", "c_dtype": "fp32"},
        {"dtype": fp8, "c_dtype": fp8},
        {"dtype": fp8, "fusion": "multiply_multiply"},
    )
    for index, kind in enumerate(kinds):
        problem, split_k = gemm(48, 80, 1200, layout=LAYOUTS[index % 4], **kind), 1 + index % 2
        if supporting(problem, target, split_k):
            yield problem, [widest(problem, target, split_k)], split_k


KINDS = (tails, gaps, empties, slices, stream_k, many_groups, types)
