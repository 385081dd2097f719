import numpy as np
import pytest

import ckprof
from ckprof.profiler.io.formats.lists import read_list, read_source
from ckprof.profiler.runtime.devices.discovery import describe
from tests.registry.ops.conv.support import run, supporting

OP = "grouped_conv_bwd_data"
PASSES = ("grouped_conv_fwd", OP, "grouped_conv_bwd_weight")
LOGGED = "MIOpen(HIP): Command [LogCmdConvolution] ./bin/"


def as_logged(c=24, k=12, filter_size=4, layouts="", mode="conv", g=1):
    sizes = f"-n 2 -c {c} -H 5 -W 5 -k {k} -y {filter_size} -x {filter_size} -p 1 -q 1 -u 2 -v 2"
    return f"MIOpenDriver convfp16 {sizes} -l 1 -j 1 {layouts} -m {mode} -g {g} -F 1 -t 1 -M 1"


def driver(flags):
    [problem] = ckprof.parse(f"MIOpenDriver convfp16 --in_layout NHWC -F 2 {flags}")
    return problem


def ckprofiler(tail):
    [problem] = ckprof.parse(f"{OP} 1 1 1 1 0 1 {tail}")
    return problem


@pytest.mark.parametrize(
    ("flags", "tail"),
    [
        ("", "2 1 100 32 3 3 3 32 32 1 1 1 1 0 0 0 0"),
        (
            "-n 2 -c 12 -k 20 -g 4 -H 30 -W 40 -y 3 -x 4 -u 5 -v 6 -l 2 -j 1 -p 7 -q 8 -n 9",
            "2 4 9 5 3 3 4 30 40 5 6 2 1 7 8 7 8",
        ),
        (
            "-_ 3 -! 20 -@ 2 -# 4 -$ 5 -^ 6 -I NDHWC",
            "3 1 100 32 3 2 3 3 20 32 32 4 1 1 6 1 1 5 0 0 5 0 0",
        ),
        (
            "--conv_stride_d 0 --dilation_d 0 -V 0 -t 1 -S 84 -i 1 -b 1 -w 1",
            "2 1 100 32 3 3 3 32 32 1 1 1 1 0 0 0 0",
        ),
        (
            "--gpubuffer_check 1 -~ 0 -N 1 --tuning_policy 3 --use_hip_graph 1 -G 1 -M 0",
            "2 1 100 32 3 3 3 32 32 1 1 1 1 0 0 0 0",
        ),
        ("-z same -y 5 -H 31 -u 2 -v 2", "2 1 100 32 3 5 3 31 32 2 2 1 1 2 0 2 0"),
        ("-z valid -p 3", "2 1 100 32 3 3 3 32 32 1 1 1 1 0 0 0 0"),
        ("-z same -l 2 -p 3", "2 1 100 32 3 3 3 32 32 1 1 2 1 3 0 3 0"),
        (
            "-m trans -F 1 -c 8 -k 6 -H 5 -W 7 -u 2 -v 3 -p 1 -Y 1",
            "2 1 100 8 6 3 3 10 21 2 3 1 1 1 0 1 0",
        ),
    ],
)
def test_flags(flags, tail):
    assert driver(flags) == ckprofiler(tail)


def test_a_transposed_convolution_starts_from_the_given_size():
    assert driver("-m trans -F 1 -H 5 -W 7 -l 2 -p 1 -Y 1").output == (5, 7)


@pytest.mark.parametrize(
    ("flags", "layout"),
    [
        ("", "NGCHW"),
        ("-f NHWC", "NHWGC"),
        ("-I NCHW -f NHWC", "NGCHW/GKYXC"),
        ("-_ 3 -O NCDHW", "NGCHW"),
        ("--in_layout nhwc", "NHWGC"),
    ],
)
def test_layouts(flags, layout):
    assert {problem.layout for problem in ckprof.parse(f"MIOpenDriver conv {flags}")} == {layout}


@pytest.mark.parametrize(
    ("line", "layout"),
    [
        (as_logged(layouts="--fil_layout NHWC"), "NGCHW/GKYXC"),
        (as_logged(layouts="--in_layout NHWC --out_layout NHWC", filter_size=1), "NHWGC"),
        (as_logged(layouts="--out_layout NHWC", c=1), "NHWGC"),
        (as_logged(layouts="--in_layout NHWC --out_layout NHWC"), None),
    ],
)
def test_a_layout_that_the_logger_leaves_out_is_nchw(line, layout):
    listing = read_list(LOGGED + line, "log")
    assert [each.problem.layout for each in listing.requests] == [layout] * bool(layout)
    assert listing.lacking == ({} if layout else {"this mix of layouts": 1})


@pytest.mark.parametrize(
    ("start", "k", "g", "per_group", "has_note"),
    [
        (LOGGED, 12, 3, 12, False),
        ("[LogCmdConvolution] ./bin/", 12, 3, 12, False),
        (LOGGED, 1, 24, 1, False),
        ("./bin/", 1, 24, 1, False),
        ("./bin/", 12, 3, 4, True),
    ],
)
def test_the_logger_writes_a_transposed_layers_k_per_group(start, k, g, per_group, has_note):
    [request] = read_list(start + as_logged(k=k, g=g, mode="trans"), "log").requests
    problem = request.problem
    assert (problem.op, problem.g, problem.k, problem.c) == (OP, g, 24 // g, per_group)
    assert (problem.input, bool(request.notes)) == ((10, 10), has_note)


@pytest.mark.parametrize(("math_type", "dtype"), [(0, "tf32"), (1, "fp32"), (-1, "fp32")])
def test_the_math_type(math_type, dtype):
    assert ckprof.parse(f"MIOpenDriver conv -F 1 -M {math_type}")[0].dtype.name == dtype


def test_int8_has_an_int32_output_unlike_in_ckprofiler():
    [problem] = ckprof.parse("MIOpenDriver convint8 -n 1 -c 40 -H 6 -W 6 -k 8 -p 1 -q 1 -F 1")
    device = describe("emu:gfx942")
    ones = {name: np.ones(tensor.shape, np.int8) for name, tensor in problem.inputs.items()}
    assert (
        run(problem, supporting(problem, device.target)[0], device, ones)[..., 2, 2] == 360
    ).all()
    [problem] = ckprof.parse("grouped_conv_fwd 3 1 0 1 1 0 1 1 1 1 8 8 1 8 1 1 0 0")
    assert problem.y.element.name == "int8"


@pytest.mark.parametrize("extra", [0, 1, 2])
def test_the_passes_of_a_transposed_convolution_agree_with_pytorch(extra):
    torch = pytest.importorskip("torch")
    flags = f"-n 2 -c 4 -k 6 -g 2 -H 5 -W 7 -x 2 -u 2 -v 3 -l 3 -p 2 -q 1 -Y {extra}"
    forward, data, weight = ckprof.parse(f"MIOpenDriver conv -m trans {flags}")
    torch.manual_seed(extra)
    x = torch.randn(2, 4, 5, 7, dtype=torch.float64, requires_grad=True)
    w = torch.randn(4, 3, 3, 2, dtype=torch.float64, requires_grad=True)
    y = torch.nn.functional.conv_transpose2d(x, w, None, (2, 3), (2, 1), (extra, 0), 2, (3, 1))
    dy = torch.randn_like(y)
    y.backward(dy)

    def grouped(tensor, axis=1):
        return tensor.detach().unflatten(axis, (2, -1)).movedim(axis, 0).numpy()

    inputs = {"dy": grouped(x), "x": grouped(dy), "w": grouped(w, 0)}
    assert forward.reference(inputs)["dx"] == pytest.approx(grouped(y))
    assert data.reference(inputs)["y"] == pytest.approx(grouped(x.grad))
    assert weight.reference(inputs)["dw"] == pytest.approx(grouped(w.grad, 0))


@pytest.mark.parametrize("mask", range(8))
def test_one_problem_per_direction(mask):
    listing = read_list(f"MIOpenDriver conv -O NHWC -F {mask}", "text")
    asked = [op for bit, op in zip((1, 2, 4), PASSES, strict=True) if mask & bit or not mask]
    assert [each.problem.op for each in listing.requests] == asked
    assert all(each.split_k == "sweep" and each.verify and each.time for each in listing.requests)


@pytest.mark.parametrize(
    ("command", "lacking"),
    [
        ("conv -F 2 -I NHWC -O NCHW", "mix of layouts"),
        ("convint8 -F 2 -I NHWC", "int8"),
        ("conv -F 2 -I NHWC -Z 1", "tensor_vect"),
        ("lrn -n 1", "lrn"),
    ],
)
def test_what_is_not_built_is_named(command, lacking):
    with pytest.raises(ckprof.UnsupportedError, match=lacking):
        ckprof.parse(f"MIOpenDriver {command}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-c 10 -g 4", r"-c \(--in_channels\) is 10, which -g \(--group_count\) 4 does not"),
        ("-g 0", r"-g \(--group_count\) is 0"),
        ("-u 0", r"-u \(--conv_stride_h\) is 0"),
        ("-F 8", "from 0 to 7"),
        ("-M 2", r"-M \(--math_type\) is 2"),
        ("-m trans -c 6 -k 2 -g 3", r"-k \(--out_channels\) is 2, which"),
        ("-n -c 3", "-n needs a value"),
        ("--batch_size 3", "did you mean --batchsize"),
        ("-O NWHC", r"-O \(--out_layout\) is 'NWHC'"),
    ],
)
def test_an_error_names_the_flag(flags, message):
    with pytest.raises(ckprof.InputError, match=f"line 1: .*{message}"):
        driver(flags)


def test_every_line_of_the_public_lists_is_accounted_for(shared_data):
    paths = [*shared_data.glob("miopen/*_BS*.txt"), *shared_data.glob("ckprofiler/*.txt")]
    assert paths
    for path in paths:
        lines = [line for line in path.read_text().splitlines() if line.strip()]
        listing = read_source(str(path))
        assert not listing.faults
        assert len(listing.requests) + listing.lacking.total() == len(lines)
