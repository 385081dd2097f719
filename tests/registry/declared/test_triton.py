"""Triton kernels, against Triton's own launcher and as gfx942 machine code."""

import re

import pytest

import ckprof
from ckprof.extend import operation, triton_kernel
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.code_object import CodeObject
from ckprof.profiler.runtime.compilers.language import completed
from ckprof.profiler.runtime.compilers.source import blank_argument, parameter_offsets
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.registry.declared.kernel import NamedTensor
from ckprof.registry.declared.triton import specialized
from ckprof.registry.hardware.dtypes import BF16, FP8, FP16, INT32
from ckprof.registry.hardware.targets import TARGETS
from tests.registry.declared.conftest import EMULATOR, assert_passes, judged, line_of

triton = pytest.importorskip("triton")
tl = triton.language
# ruff: noqa: N803


@triton.jit
def product_of(a, b, rows, columns, m, n, k, STEP: tl.constexpr):
    sums = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
    for start in range(0, k, STEP):
        depths = start + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * k + depths, (rows[:, None] < m) & (depths < k), 0)
        inside = (depths[:, None] < k) & (columns < n)
        sums += tl.dot(left, tl.load(b + depths[:, None] * n + columns, inside, 0))
    return sums


@triton.autotune([triton.Config({"TILE": 32}, num_warps=2, num_stages=2)], key=["M"])
@triton.jit
def matmul(a_ptr, b_ptr, M, c_ptr, N, K, alpha, TILE: tl.constexpr, STEP: tl.constexpr = 32):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    sums = product_of(a_ptr, b_ptr, rows, columns, M, N, K, STEP)
    tl.store(c_ptr + rows[:, None] * N + columns, alpha * sums, (rows[:, None] < M) & (columns < N))


@triton.jit
def softmax_row(x, y, n, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    row = tl.load(x + tl.program_id(0) * n + columns, columns < n, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + tl.program_id(0) * n + columns, weights / tl.sum(weights), columns < n)


@pytest.fixture
def scaled():
    @operation(
        sizes={"m": 50, "n": 48, "k": 80},
        parameters={"alpha": 0.5},
        inputs={"a": "m, k", "b": "k, n"},
        outputs={"c": "m, n"},
        dtypes="fp16",
    )
    def scaled(a, b, alpha):
        return alpha * a @ b

    triton_kernel(scaled, matmul, grid="cdiv(m, TILE), cdiv(n, TILE)")
    return scaled


@pytest.fixture
def rows():
    @operation(sizes={"m": 3, "n": 700}, inputs={"x": "m, n"}, outputs={"y": "m, n"})
    def rows(x):
        weights = 2.718281828459045**x
        return weights / weights.sum(1, keepdims=True)

    return rows


@pytest.mark.parametrize("m", [50, 1])
def test_a_matrix_product_with_the_autotuners_configs(scaled, device, m):
    assert_passes(judged(scaled(m=m), device))


def test_reductions_and_a_constant_that_follows_from_the_problem(rows, device):
    triton_kernel(rows, softmax_row, arguments="x, y, n, next_power_of_2(n)", grid="m")
    assert_passes(judged(rows(), device))


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "sm_90a"])
def test_the_arguments_lie_where_the_binary_expects_them(scaled, arch):
    target = TARGETS[arch]
    [launch] = ckprof.instances("scaled")[0].program(scaled(), target).launches
    binary = build(cross_compiler(target), launch)
    launch = completed(launch, binary)
    if target.vendor == "amd":
        kernel = CodeObject.read(binary.path.read_bytes(), launch.symbol)
        offsets, threads = [offset for offset, _ in kernel.arguments], kernel.threads
        end = sum(kernel.arguments[-1])
    else:
        ptx, offsets, end = binary.assembly_path.read_text(), [], 0
        for size in (int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", ptx)):
            offsets.append(end + -end % size)
            end = offsets[-1] + size
        threads = int(re.search(r"\.reqntid (\d+)", ptx)[1])
    assert (parameter_offsets(launch), len(blank_argument(launch)[0])) == (offsets, end)
    assert launch.block == (threads, 1, 1)
    assert launch.dynamic_shared_bytes > 0
    assert binary.resources.registers > 0


@triton.jit(do_not_specialize=["loose"], do_not_specialize_on_alignment=["unaligned"])
def signature(plain, loose, unaligned, wide: tl.int64, real: tl.float64, fixed: tl.const):
    pass


@pytest.mark.parametrize(
    ("arch", "gpu"), [("gfx942", ("hip", "gfx942", 64)), ("sm_80", ("cuda", 80, 32))]
)
def test_arguments_are_specialised_as_by_tritons_own_launcher(arch, gpu):
    torch = pytest.importorskip("torch")
    backend = triton.compiler.make_backend(triton.backends.compiler.GPUTarget(*gpu))
    bind = triton.runtime.jit.create_function_from_signature(
        signature.signature, signature.params, backend
    )
    pairs = [(number, number) for number in (0, 1, 7, -32, 2**31, 2**63, 0.5, True, None)]
    for dtype, size in ((FP16, 8), (BF16, 2**30), (FP8, 8), (INT32, 8)):
        theirs = torch.empty(size, dtype=getattr(torch, dtype.numpy_name), device="meta")
        pairs.append((NamedTensor((size,), (1,), dtype, "x"), theirs))
    for ours, theirs in pairs:
        whole = ours if ours in (0, 1, 7, -32) else 5
        tensors = pairs[-1]
        given = zip(signature.params, (ours, ours, ours, whole, 0.5, tensors[0]), strict=True)
        found = [specialized(*pair, TARGETS[arch])[:2] for pair in given]
        _, expected, _ = bind(theirs, theirs, theirs, whole, 0.5, tensors[1])
        # The compiler ignores a fact that is no text, unless it is the value of a constant.
        assert found == [
            (kind, fact if kind == "constexpr" or isinstance(fact, str) else "")
            for kind, fact in expected
        ]


@triton.jit
def inner(x):
    return tl.load(x + not_defined_anywhere)  # noqa: F821


@triton.jit
def calls_inner(x, y):
    tl.store(y, inner(x))


def test_an_error_names_the_lines_of_the_callee_and_the_caller(rows):
    triton_kernel(rows, calls_inner, grid=1)
    [result] = judged(rows(), EMULATOR).results
    first, second = result.reason.splitlines()
    assert first.startswith(f"{__file__}:{line_of(__file__, 'not_defined_anywhere')}: error: ")
    assert second == f"  called from {__file__}:{line_of(__file__, 'tl.store(y, inner')}"


def test_a_kernel_that_needs_too_much_shared_memory_is_refused(scaled):
    target = TARGETS["gfx942"].model_copy(update={"shared_bytes": 64})
    [launch] = ckprof.instances("scaled")[0].program(scaled(), target).launches
    with pytest.raises(ckprof.UnsupportedError, match="more shared memory than the 64 bytes"):
        completed(launch, build(cross_compiler(target), launch))
