"""The profiler's own check: it passes the kernels, fails wrong ones, and has two references."""

from dataclasses import replace

import pytest

import ckprof
from ckprof.profiler.runtime.compilers.source import blank_argument
from ckprof.registry.core.launch import Runtime
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.mainloops.lines.launch import LineLaunch
from tests.judging import assert_all_pass, assert_references_agree, sample
from tests.registry.ops.lines.support import EMULATORS, one_of_each_kind, problem_of

OPTIONS = [
    "layernorm_fwd --n 9 --c 2 --dtype fp32",
    "rmsnorm_fwd --n 9 --c 72 --residual true --activation silu --quantise int8",
    "groupnorm --n 3 --c 12 --groups 3 --input 5x4 --quantise fp8",
    "bnorm_fwd --n 5 --c 16 --input 9x3 --residual true --activation relu --momentum 0.2",
    "bnorm_infer --n 5 --c 6 --input 9x4 --layout NCHW --dtype bf16",
    "layernorm_bwd --n 9 --c 72 --residual true --activation silu --dtype fp32",
    "groupnorm_bwd --n 3 --c 12 --groups 3 --input 5x4 --layout NCHW",
    "rmsnorm_bwd --n 30 --c 16",
    "bnorm_bwd --n 5 --c 16 --input 9x3 --residual true --activation relu --parameter-type fp32",
    "bnorm_bwd --n 5 --c 16 --training false",
    "bnorm_fwd --n 5 --c 16 --input 9x3 --activation relu6",
    "bnorm_bwd --n 5 --c 6 --input 9x4 --layout NCHW --activation relu6 --dtype fp32",
    "groupnorm_bwd_gamma_beta --n 3 --c 12 --groups 3 --input 5x4 --activation relu",
    "softmax --lengths 5,9,8 --axes 1 --alpha 3 --beta 2",
    "softmax_bwd --lengths 5,301 --strides 303,1 --dtype bf16",
    "reduce --lengths 9,5,40 --axes 0,2 --reduce-op amax --return-index true",
    "reduce --lengths 9,5,40 --axes 1 --reduce-op norm2 --order 2,0 --beta 2 --dtype fp64",
    "reduce --lengths 9,400 --axes 1 --reduce-op product --dtype bf16",
    "permute --lengths 9,5,8 --order 2,0,1 --alpha 2.3 --unary sqrt --output-type fp32",
    "pool_bwd --n 2 --c 8 --input 9x8 --filter 3 --strides 2 --left-pads 1 --dilations 2",
    "pool_bwd --n 2 --c 3 --input 9x8 --filter 3 --strides 2 --left-pads 1 --reduce-op average "
    "--count-pads false --layout NCHW --ceil-mode true",
]
HUGE = [
    f"layernorm_fwd --n {2**21 + 1} --c 1024",
    "bnorm_bwd --n 129 --c 64 --input 512x512 --layout NCHW",
    f"softmax --lengths {2**31 + 8}",
    f"reduce --lengths {2**31 + 3} --axes 0 --output-type fp32",
    "permute --lengths 46341,46344 --order 1,0",
    "pool_bwd --n 129 --c 64 --input 512x512 --filter 2 --strides 2 --reduce-op average",
]
EXAMPLES = ["norm_fwd", "norm_bwd", "softmax", "softmax_bwd", "reduce", "permute", "pool_bwd"]


@pytest.mark.parametrize("line", sample(OPTIONS, 2))
def test_the_options_pass_the_check(line):
    problem = problem_of(line).native(EMULATORS[1].target)
    assert_all_pass(EMULATORS[1], [(problem, one_of_each_kind(problem, EMULATORS[1])[:1], 1)])


@pytest.mark.parametrize("line", sample(OPTIONS, 2))
def test_the_two_references_agree(line):
    assert_references_agree(problem_of(line))


@pytest.mark.parametrize("line", sample([*OPTIONS[3:4], *OPTIONS[6:8], *OPTIONS[13:15]], 1))
def test_the_check_finds_a_line_that_lacks_its_last_element(monkeypatch, line):
    config = LineLaunch.config

    def shortened(launch):
        length = launch.task.view.length - (1 if launch.columns else launch.vector)
        reduces = launch.stage == "partial"
        return {**config(launch), **({"length": Runtime(length)} if reduces else {})}

    monkeypatch.setattr(LineLaunch, "config", shortened)
    problem = problem_of(line)
    split = ckprof.instances(problem.op, "gfx942", dtype=problem.dtype.name)
    split = [it for it in split if it.schedule == "split"][:1]
    with pytest.raises(AssertionError, match="expected"):
        assert_all_pass(EMULATORS[1], [(problem, split, 1)])


@pytest.mark.parametrize("line", sample(OPTIONS[10:12], 1))
def test_the_check_finds_a_relu6_without_its_ceiling(monkeypatch, line):
    problem = problem_of(line)
    wrong = {**problem.options_config, "relu": True, "relu6": False}
    monkeypatch.setattr(type(problem), "options_config", wrong)
    with pytest.raises(AssertionError, match="expected"):
        assert_all_pass(EMULATORS[1], [(problem, one_of_each_kind(problem, EMULATORS[1])[:1], 1)])


@pytest.mark.parametrize("line", HUGE)
@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_only_64_bit_instances_take_a_tensor_past_2_to_the_31(line, arch):
    problem, device = problem_of(line), replace(EMULATORS[1], target=TARGETS[arch])
    for instance in one_of_each_kind(problem, device):
        assert instance.offset_bits == 64
        for launch in instance.program(problem, device.target).launches:
            blank_argument(launch)  # It refuses a number that its member cannot hold.


@pytest.mark.gpu
@pytest.mark.parametrize("line", [*OPTIONS, *EXAMPLES])
def test_every_instance_passes_on_the_gpu(gpu, line):
    problem = problem_of(line).native(gpu.target)
    offered = ckprof.instances(problem.op, gpu.target.name, dtype=problem.dtype.name)
    assert_all_pass(
        gpu, [(problem, [it for it in offered if not it.refusal(problem, gpu.target)], 1)]
    )


@pytest.mark.gpu
@pytest.mark.parametrize("line", HUGE)
def test_a_tensor_past_2_to_the_31_passes_on_the_gpu(gpu, line):
    if gpu.memory_bytes < 70 * 2**30:
        pytest.skip("its check needs a card of 80 GB")
    problem = problem_of(line)
    assert_all_pass(gpu, [(problem, one_of_each_kind(problem, gpu), 1)])
