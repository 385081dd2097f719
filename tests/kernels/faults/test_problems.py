"""What must hold of every operation before any kernel runs."""

import json

import numpy as np
import pytest
from pydantic import ValidationError

from ckprof.profiler.runtime.compilers.source import blank_argument, source_of
from ckprof.profiler.select.store.records import fields_of, problem_from, problem_key
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.operations import operations
from ckprof.registry.core.launch import MAX_BLOCKS
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import sample
from tests.kernels.faults.support import one_per_family, problem_of

HOPPER, MI300 = TARGETS["sm_90a"], TARGETS["gfx942"]
CONVOLUTIONS = ("grouped_conv_fwd", "grouped_conv_bwd_data", "grouped_conv_bwd_weight")
every_operation = pytest.mark.parametrize("operation", operations(), ids=lambda it: it.name)


def changed(problem, **fields):
    return type(problem)(**{**dict(problem), **fields})


def whole_numbers(problem):
    """The fields that hold one or several."""
    for name, value in problem:
        if type(value) is int or (type(value) is tuple and value and type(value[0]) is int):
            yield name, value


def like(value, change):
    return tuple(map(change, value)) if isinstance(value, tuple) else change(value)


def what_runs(program, target):
    return tuple(
        (source_of(it, target), blank_argument(it)[0], it.blocks, repr(blank_argument(it)[1]))
        for it in program.launches
    )


@pytest.mark.parametrize(
    ("line", "flop"),
    [
        ("fmha_fwd --b 1 --h 1 --s 46341 --d 32", 4 * 32 * 46341**2),
        ("fmha_bwd --b 1 --h 1 --s 46341 --d 32", 10 * 32 * 46341**2),
        ("gemm --m 46341 --n 46341 --k 46341", 2 * 46341**3),
        ("grouped_gemm --m 46341,46341 --n 46341 --k 46341", 4 * 46341**3),
        ("gemm_ab_scale --m 46341 --n 46341 --k 46341", 2 * 46341**3),
        ("moe_gemm --tokens 46341 --experts 2 --top-k 2 --n 46341 --k 46341", 4 * 46341**3),
        ("pool_fwd --n 46341 --c 46341 --input 9 --filter 3", 21 * 46341**2),
        ("layernorm_fwd --n 46341 --c 46341", 8 * 46341**2),
        ("softmax --lengths 46341,46341", 46341**2),
        *(
            (f"{op} --n 46341 --k 46341 --c 9 --filter 1 --input 1", 18 * 46341**2)
            for op in CONVOLUTIONS
        ),
    ],
)
def test_counts_are_exact_for_32_bit_numpy_integers(line, flop):
    problem = problem_of(line)
    narrow = changed(problem, **{name: like(it, np.int32) for name, it in whole_numbers(problem)})
    assert (narrow, narrow.flop, narrow.bytes) == (problem, flop, problem.bytes)
    assert type(narrow.flop) is type(narrow.bytes) is int


@every_operation
def test_a_negative_size_names_its_field(operation):
    for name, value in whole_numbers(operation.example):
        with pytest.raises(ValidationError) as caught:
            changed(operation.example, **{name: like(value, lambda _: -2)})
        [first, *_] = caught.value.errors()
        assert first["loc"][:1] == (name,) or name in first["msg"], name


@every_operation
def test_every_number_of_a_problem_is_in_its_key(operation):
    problems = {operation.example, *operation.samples}
    for name, value in whole_numbers(operation.example):
        for change in (lambda it: it + 1, lambda it: 2 * it, lambda it: 2**20):
            try:
                problems.add(changed(operation.example, **{name: like(value, change)}))
            except ValidationError:
                continue
    keys = {problem_key(operation.name, fields_of(it)) for it in problems}
    assert len(keys) == len(problems) > 5


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("gemm --m 8 --n 8 --k 8 --fusion bilinear --alpha 0.5", "alpha", 0.5),
        ("grouped_gemm --m 8 --n 8 --k 8 --fusion bilinear --beta 0.1", "beta", 0.1),
        ('contraction "mk,nk->mn" m=8 n=8 k=8 --dtype cfp64 --alpha 0.1+0.7j', "alpha", 0.1 + 0.7j),
        ("grouped_conv_fwd --fusion bias_clamp --ceiling 0.5", "ceiling", 0.5),
        (f"fmha_fwd --p-drop 0.5 --drop-seed {2**64 - 1}", "drop_seed", 2**64 - 1),
        (f"fmha_bwd --p-drop 0.5 --drop-offset {2**32 + 1}", "drop_offset", 2**32 + 1),
    ],
)
def test_no_value_is_narrowed_between_the_line_and_the_store(line, name, value):
    problem = problem_of(line)
    stored = problem_from(problem.op, json.loads(json.dumps(fields_of(problem))))
    assert (stored, getattr(stored, name)) == (problem, value)


@every_operation
def test_every_instance_takes_a_sample(operation):
    """Otherwise `compile --all` would fail on it, and `selftest` might leave its kernel out."""
    problems = (*operation.samples, operation.example)
    for instance in catalog().instances(operation.name):
        for target in map(TARGETS.get, sample(catalog().archs(instance), 1)):
            refusals = (instance.refusal(instance.in_own_kind(it), target) for it in problems)
            assert not all(refusals), (target, instance.type_string)


@every_operation
def test_whatever_adds_with_atomics_says_that_it_may_not_repeat(operation):
    for instance in catalog().candidates(operation.name, HOPPER):
        if "atomic" in instance.fields.values():
            problems = filter(instance.is_of_kind, operation.samples)
            problem = next(it for it in problems if not instance.refusal(it, HOPPER, 3))
            launches = instance.program(problem, HOPPER, 3).launches
            assert not all(launch.deterministic for launch in launches), instance.type_string


@pytest.mark.parametrize(
    "line",
    [
        *(f"{op} --g 65536 --n 1 --k 8 --c 8 --filter 1 --input 1" for op in CONVOLUTIONS),
        *(
            f"{op} --n 4097 --k 2 --c 2 --filter 8 --input 512x512 --strides 8"
            for op in CONVOLUTIONS
        ),
        "gemm --m 8 --n 8 --k 8 --batch-count 65536",
        "gemm_ab_scale --m 8 --n 16 --k 16 --batch-count 65536",
        'contraction "bmk,bnk->bmn" b=65536 m=8 n=8 k=8',
        "moe_gemm --tokens 65536 --experts 1024 --top-k 8 --n 8 --k 8",
        "pool_fwd --n 65536 --c 65536 --input 1 --filter 1",
        "fmha_fwd --b 65536 --h 1 --s 1 --d 8",
        "fmha_bwd --b 65536 --h 1 --s 1 --d 8",
    ],
)
@pytest.mark.parametrize("target", [HOPPER, MI300], ids=str)
def test_many_blocks_and_far_offsets_fit_the_launch(line, target):
    problem = problem_of(line).native(target)
    families = one_per_family(problem, target)
    assert families
    for instance in families.values():
        for launch in instance.program(problem, target).launches:
            assert 0 < launch.blocks <= MAX_BLOCKS
            blank_argument(launch)  # It refuses a number that its member cannot hold.


@pytest.mark.parametrize("op", CONVOLUTIONS)
def test_a_batch_that_no_card_holds_is_not_cut_into_endless_parts(op):
    problem = problem_of(f"{op} --n {2**30} --k 64 --c 64 --filter 3 --input 56x56")
    assert not one_per_family(problem, HOPPER)


@pytest.mark.parametrize(
    "line",
    [
        *(f"{op} --n 0 --k 8 --c 8 --filter 1 --input 1" for op in CONVOLUTIONS[:2]),
        "gemm --m 0 --n 8 --k 8",
        "grouped_gemm --m 0,8 --n 8,0 --k 8",
        "gemm_ab_scale --m 0 --n 16 --k 16",
        'contraction "bmk,bnk->bmn" b=2 m=0 n=8 k=8',
        "moe_gemm --tokens 0 --experts 2 --top-k 1 --n 8 --k 8",
        "pool_fwd --n 0 --c 8 --input 4 --filter 1",
        "pool_bwd --n 0 --c 8 --input 4 --filter 1",
        "layernorm_fwd --n 0 --c 8",
        "softmax --lengths 3,0",
        "reduce --lengths 0,3 --axes 1",
        "permute --lengths 3,0 --order 1,0",
        "fmha_fwd --b 1 --h 1 --s 0 --s-k 5 --d 8",
        "fmha_bwd --b 0 --h 1 --s 5 --d 8",
    ],
)
def test_an_empty_output_runs_nothing_and_reports_no_throughput(cli, line):
    words = line.replace('"', "") + " --device emu:sm_89 --top 1"
    table, as_json = cli(f"run {words}"), cli(f"run {words} --json")
    [record] = as_json.records
    assert (table.status, as_json.status, record["flop"]) == (0, 0, 0)
    assert not {"nan", "inf"} & set(table.out.split())
    assert not any(result["time_us"] or result["estimate_us"] for result in record["results"])


@every_operation
@pytest.mark.parametrize("target", [HOPPER, MI300], ids=str)
def test_a_split_k_reaches_the_launch_or_is_refused(operation, target):
    problem = operation.example.native(target)
    for instance in one_per_family(problem, target).values():
        if not instance.refusal(problem, target, 4):
            whole, split = (what_runs(instance.program(problem, target, n), target) for n in (1, 4))
            assert whole != split, instance.type_string


@pytest.mark.parametrize(
    ("operation", "target"),
    sample([(op, it) for op in operations() for it in TARGETS.values()], 2),
    ids=lambda it: it.name,
)
def test_two_instances_never_run_the_same_launches_on_every_problem(operation, target):
    seen, problems = {}, [operation.example, *operation.samples]
    if operation.name == "grouped_conv_bwd_weight":
        # Where shared memory is small, only a large filter gives a depthwise block all its waves.
        large = {"g": 64, "k": 1, "c": 1, "filter": (7, 7)}
        problems += [operation.example.changed(dtype=it, **large) for it in ("fp16", "bf16")]
    if operation.kernels[0].kernel == "lines":
        # Only columns that are long enough to fill the card tell the split instances apart.
        long = (
            {"norm": "batch", "n": 2**17}
            if "norm" in operation.name
            else {"lengths": (2**17, 768), "axes": (0,)}
        )
        problems += [
            operation.example.changed(dtype=it, **long) for it in {it.dtype for it in problems}
        ]
    for instance in catalog().candidates(operation.name, target):
        behaviour = []
        for problem in filter(instance.is_of_kind, problems):
            for split_k in (1, 2):
                try:
                    program = instance.program(problem, target, split_k)
                except UnsupportedError:
                    continue
                behaviour.append((problem, split_k, what_runs(program, target)))
        twin = seen.setdefault(tuple(behaviour), instance)
        assert twin is instance or not behaviour, f"{twin.type_string}\n{instance.type_string}"
