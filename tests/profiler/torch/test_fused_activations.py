"""A swapped norm applies the activation that follows it in a `Sequential`, unless that is seen."""

import copy
import pickle

import pytest

from tests.judging import sample
from tests.profiler.torch.support import FORCED, assert_same_step, randoms, step, torch

import ckprof.torch  # isort: skip

nn, every_module = torch.nn, torch.nn.modules.module
SHAPE = (6, 8, 5, 8)
HOOKS = ["forward_pre", "forward", "full_backward_pre", "full_backward"]


def sequence_of(*layers, device="cpu"):
    """Its parameters are so large that many elements pass both corners of a ReLU6."""
    model = nn.Sequential(*layers)
    generator = torch.Generator().manual_seed(1)
    for each in model.parameters():
        nn.init.normal_(each, std=4, generator=generator)
    return model.to(device)


def results(model, x, dtype=torch.float32):
    """The output, the gradients of the input and of the parameters, and the buffers."""
    x = x.detach().to(dtype).requires_grad_()
    [dy] = randoms(x.shape, dtype=dtype, device=x.device)
    y = model(x)
    return [y, *torch.autograd.grad(y, [x, *model.parameters()], dy), *model.buffers()]


def operators_of(action):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        found = action()
    return found, {it.name.removeprefix("aten::").strip("_") for it in profile.events()}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("layers", "name"),
    sample(
        [
            (lambda: (nn.BatchNorm2d(8), nn.ReLU6(inplace=True)), "relu6"),
            (lambda: (nn.GroupNorm(2, 8), nn.SiLU()), "silu"),
            (lambda: (nn.BatchNorm2d(8).eval(), nn.ReLU(inplace=True)), "relu"),
            (lambda: (nn.BatchNorm2d(8, affine=False), nn.SiLU(inplace=True)), "silu"),
            (lambda: (nn.LayerNorm((5, 8), bias=False), nn.ReLU()), "relu"),
            (lambda: (nn.RMSNorm(8, 1e-5), nn.ReLU6()), "relu6"),
        ],
        1,
    ),
)
def test_each_pair_agrees_with_pytorch_in_fp64(layers, name, device):
    model = sequence_of(*layers(), device=device)
    exact = copy.deepcopy(model).double()
    [x] = randoms(SHAPE, dtype=torch.float32, device=device)
    swap = ckprof.torch.swap(model, None, step=lambda: results(model, x), **FORCED)
    found, operators = operators_of(lambda: results(model, x))
    assert not operators & {"relu", "hardtanh", "silu"}
    for ours, theirs in zip(found, results(exact, x, torch.float64), strict=True):
        assert (ours - theirs).double().norm() <= 1e-5 * theirs.double().norm()
    assert (swap.hits, swap.misses) == ({"0": 1}, {})
    assert [it.activation for it in swap.decisions] == [name]
    assert str(swap).splitlines()[1].endswith(f" with {name}")


@pytest.fixture
def pair():
    """A swapped model, its plain twin, an input and the swap."""
    model = sequence_of(nn.BatchNorm2d(8), nn.ReLU6(), nn.Tanh())
    plain, [x] = copy.deepcopy(model), randoms(SHAPE, dtype=torch.float32)
    return model, plain, x, ckprof.torch.swap(model, x.requires_grad_(), **FORCED)


def test_hooks_see_what_they_see_in_pytorch(pair):
    model, plain, x, swap = pair

    def seen(layers, kind, place):
        calls = []

        def hook(layer, *tensors):
            if not isinstance(layer, nn.Sequential):
                calls.append(tensors[-1][0])

        if place is None:
            register = getattr(every_module, f"register_module_{kind}_hook")
        else:
            register = getattr(layers[place], f"register_{kind}_hook")
        with register(hook):
            results(layers, x)
        return calls

    for kind in HOOKS:
        for place in (0, 1, None):
            ours, theirs = seen(model, kind, place), seen(plain, kind, place)
            assert len(ours) == len(theirs) > 0
            assert_same_step(ours, theirs)
    hits = swap.hits.total()
    assert (hits + swap.misses.total()) == 3 * len(HOOKS)
    assert "hardtanh" not in operators_of(lambda: model(x))[1]
    assert swap.hits.total() == hits + 1


def test_capture_records_the_problems_that_swap_needs(pair):
    model, plain, x, _ = pair
    sizes = "--n 6 --c 8 --input 5x8 --layout NCHW --dtype fp32 --activation relu6"
    expected = ckprof.parse(f"bnorm_fwd {sizes} --momentum 0.1\nbnorm_bwd {sizes}")
    assert [ckprof.parse(ckprof.torch.capture(it, x)) for it in (model, plain)] == [expected] * 2


def test_a_norm_with_a_hook_is_swapped_alone():
    model = sequence_of(nn.BatchNorm2d(8), nn.ReLU6())
    model[1].register_forward_hook(lambda *_: None)
    swap = ckprof.torch.swap(model, *randoms(SHAPE, dtype=torch.float32), **FORCED)
    assert [(it.swapped, it.activation) for it in swap.decisions] == [(True, None)]
    assert "forward" not in vars(model)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.insert(1, nn.Softsign()),
        lambda model: model.pop(1),
        lambda model: model.__setitem__(1, nn.GELU()),
        lambda model: setattr(model[1], "max_val", 0.5),
        lambda model: setattr(model[1], "forward", torch.sin),
        lambda model: setattr(model[0], "momentum", None),
    ],
    ids=["insert", "remove", "replace", "ceiling", "forward", "momentum"],
)
def test_a_later_change_of_the_layers_counts(pair, change):
    model, plain, x, _ = pair
    change(model)
    change(plain)
    assert_same_step(step(model, x), step(plain, x))


def test_the_norm_alone_has_no_activation(pair):
    model, plain, x, _ = pair
    assert_same_step([model[0](x), model[:1](x)], [plain[0](x)] * 2)


def test_the_result_may_be_changed_in_place(pair):
    model, plain, x, swap = pair
    model[2] = plain[2] = nn.LeakyReLU(inplace=True)
    assert_same_step(step(model, x), step(plain, x))
    assert swap.hits == {"0": 1}


def test_second_derivatives_and_transforms_pass_through_the_activation(pair):
    def derivatives(model, x):
        [first] = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        second = torch.autograd.grad(first.square().sum(), [x, *model.parameters()])
        return first, *second, torch.func.grad(lambda it: model.eval()(it).sum())(x)

    model, plain, x, swap = pair
    assert_same_step(derivatives(model, x), derivatives(plain, x))
    assert (swap.hits, swap.misses) == ({"0": 1}, {"0": 1})


def test_copies_fuse_too_and_undoing_leaves_nothing(pair, launched):
    model, plain, x, swap = pair
    assert "forward" not in vars(model[1])
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        found, operators = operators_of(lambda twin=twin: twin(input=x))
        assert_same_step([found], [plain(x)])
        assert "hardtanh" not in operators
        ckprof.torch.unswap(twin)
        assert not any("forward" in vars(it) for it in twin.modules())
    assert launched == ["norm_fwd"] * 2
    swap.undo()
    assert not any("forward" in vars(it) for it in model.modules())


def test_a_compiled_model_keeps_our_norm(pair, launched):
    model, plain, x, _ = pair
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert_same_step(step(compiled, x), step(plain, x))
    assert launched == ["norm_fwd", "norm_bwd"]
