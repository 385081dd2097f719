"""Mistakes in a kernel's config, views or shared memory do not compile."""

from dataclasses import replace

import pytest

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.registry.errors import CompileError
from tests.kernels.faults.support import EMULATOR, problem_of
from tests.registry.ops.gemm.support import gemm, widest

KERNEL = """
#include "tile/fusion.hpp"
#include "tile/gemm_block.hpp"
#include "tile/strided_view.hpp"
namespace ckprof {
struct View {
  static constexpr bool k_contiguous = true;
  Global<fp16> tensor;
  using Cursor = int;
  DEVICE Cursor cursor(int, int) const { return 0; }
  DEVICE PredicatedOffset<int> %s(Cursor, const LinearKIterator<1>&) const { return {}; }
};
template <class Config>
DEVICE void test(const Config&) {
  multiply_block<Config>(View{}, View{}, LinearKIterator<1>{}, 1);
}
}
"""


def compiled(launch):
    return build(compiler_for(EMULATOR), launch)


@pytest.fixture(scope="module")
def launch():
    problem = gemm(64, 64, 64, layout="mk_nk")
    return widest(problem, EMULATOR.target).program(problem, EMULATOR.target).launches[0]


def test_a_view_that_lacks_a_member_fails_by_the_name_of_its_concept(launch, tmp_path):
    def with_member(name):
        header = tmp_path / f"{name}.hpp"
        header.write_text(KERNEL % name)
        return replace(launch, header=str(header), entry="test")

    compiled(with_member("at"))
    with pytest.raises(CompileError, match=r"(?s)IsOperandView.*no member named 'at'"):
        compiled(with_member("locate"))


def test_a_shared_size_that_is_too_small_does_not_compile(launch):
    with pytest.raises(CompileError, match=r"static assertion failed.*shared_bytes"):
        compiled(replace(launch, shared_bytes=launch.shared_bytes - 16))


def test_a_misspelt_optional_key_does_not_compile():
    problem = problem_of("scaled_gemm --m 8 --n 8 --k 128 --dtype fp8 --a-scale 1x128")
    [launch] = problem.reference_program().launches
    config = {name.replace("a_scale", "a_scales"): it for name, it in launch.config.items()}
    with pytest.raises(CompileError, match="no member named 'a_scale'"):
        compiled(replace(launch, config=config))
