"""The ranker, on stores whose times follow a known rule."""

from dataclasses import replace

import numpy as np
import pytest

import ckprof
from ckprof.profiler.measure.finals import Entry
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.learning import training
from ckprof.profiler.select.learning.features import features_of, problem_features, rate_ratios
from ckprof.profiler.select.learning.forest import Forest, matrix
from ckprof.profiler.select.learning.ranker import own_models, ranker_for
from ckprof.profiler.select.learning.samples import Sample
from ckprof.profiler.select.selection import Selector
from ckprof.profiler.select.store import keys
from ckprof.profiler.select.store.journal import Journal
from ckprof.profiler.select.store.records import Hardware
from ckprof.registry.catalog.operations import operations
from ckprof.registry.core.instance import Instance
from ckprof.registry.hardware.dtypes import BF16, FP32

lightgbm = pytest.importorskip("lightgbm")

OP = "grouped_conv_bwd_data"
GPU = replace(describe("emu:gfx942"), name="test card", emulated=False)
OFFERED = [each for each in ckprof.instances(OP, "gfx942", dtype="fp16") if each.layout == "NHWGC"]


def layer(size, groups=16, n=64):
    text = f"{OP} --g {groups} --n {n} --k 8 --c 8 --filter 3 --input {size}x{size} --left-pads 1"
    return ckprof.parse(text)[0]


def results(problem):
    """The cost model is right, except that the direct kernels are slow on large images."""
    candidates, _ = shortlist(problem, OFFERED, GPU.target, Options(split_k=1))
    for each in candidates[:10]:
        slow = each.instance.kernel == "direct" and problem.input[0] > 30
        timing = Timing(each.estimate_us * (20 if slow else 1), 0.01, 4, True)
        yield each, replace(each.result, status="ok", timing=timing)


def workload():
    for network in range(4):
        for size in (14, 20, 48, 56):
            yield f"net{network}", layer(size, 16 + 8 * network)


def samples():
    for network, problem in workload():
        times_us = {(each.instance, 1): result.time_us for each, result in results(problem)}
        yield Sample(Hardware.of(GPU), problem, network, times_us)


def chosen_kernel(problem, device=GPU):
    selector = Selector(problem, OFFERED, device)
    [choice], _ = selector.choose("actor_critic", check=False)
    return choice.candidate.instance.kernel, choice.source, selector.warnings


def test_train_learns_what_the_cost_model_misses(cli, monkeypatch):
    journal = Journal(GPU, compiler_for(GPU))
    for journal.label, problem in workload():
        for each, result in results(problem):
            journal.add(problem, problem, each.program, Entry(result), searched=True)
    [record] = cli("train --json").records
    assert (record["problems"], record["networks"]) == (16, 4)
    assert record["actor_critic"]["tenth_percentile"] > 0.9 > record["cost_model"]["mean"]
    assert chosen_kernel(layer(52, 20)) == ("implicit_gemm", "actor_critic", [])
    assert chosen_kernel(layer(16, 20)) == ("direct", "actor_critic", [])
    assert chosen_kernel(layer(52, 20), describe("emu:gfx942")) == ("direct", "cost_model", [])

    [path] = own_models().iterdir()
    path.write_text(path.read_text().replace('"roots":[0', '"roots":[999999'))
    _, source, [warning] = chosen_kernel(layer(52, 20))
    assert (source, "cannot use the model" in warning) == ("cost_model", True)

    monkeypatch.setattr(keys, "compile_key", lambda *arguments: "edited")
    status, _, err = cli("train", columns=200)
    assert (status, "left out 16 problems: stale" in err) == (2, True)


def test_only_the_scout_s_favourites_and_new_instances_are_built(monkeypatch):
    fitted = training.train(list(samples())).ranker
    fitted.model_copy(update={"width": 3}).save(own_models())
    known = [each for each in OFFERED if each.uid in fitted.known]
    new = next(each for each in known if each.kernel == "implicit_gemm").model_copy(
        update={"bake": "filter"}
    )
    built, plan = set(), Instance.plan
    monkeypatch.setattr(Instance, "plan", lambda *all: built.add(all[0]) or plan(*all))
    [choice], rest = Selector(layer(52, 20), [*known, new], GPU).choose(check=False)
    assert (choice.candidate.instance.kernel, new in built) == ("implicit_gemm", True)
    assert len(built) == 4 < len(known)
    assert len({each.candidate.instance for each in (choice, *rest)}) == len(known) + 1


def test_held_out_problems_are_never_trained_on(monkeypatch):
    [first, *_] = given = list(samples())
    given.append(replace(first, problem=first.problem.with_batch(8), network="net3"))
    fitted, fit = [], training.fit
    monkeypatch.setattr(training, "fit", lambda cases: fitted.append(cases) or fit(cases))
    training.train(given)
    seen = [{case.sample.problem.g for case in cases} for cases in fitted]
    assert sorted(len(groups) for groups in seen) == [3, 3, 3, 3, 4]


def test_numpy_evaluates_the_trees_as_lightgbm_does():
    values = np.random.default_rng(0).integers(0, 50, (400, 4)).astype(float)
    labels = np.sin(values[:, 0]) + (values[:, 1] > values[:, 3])
    booster = lightgbm.train(training._SETTINGS, lightgbm.Dataset(values, labels), 30)
    forest = Forest.of_lightgbm(booster.dump_model(), "abcd")
    rows = matrix([dict(zip("abcd", row, strict=True)) for row in values], forest.names)
    np.testing.assert_allclose(forest.predict(rows), booster.predict(values), atol=1e-4)


@pytest.mark.parametrize("operation", operations(), ids=lambda each: each.name)
def test_features_tell_every_operation_s_candidates_apart(operation):
    problem = operation.example
    offered = ckprof.instances(operation.name, "gfx942", dtype=problem.dtype.name)
    candidates, _ = shortlist(problem, offered, GPU.target, Options())
    rows = features_of(problem_features(problem, GPU.target), candidates, GPU.target)
    assert len({frozenset(row.items()) for row in rows}) == len(candidates)
    assert all(np.isfinite(list(row.values())).all() for row in rows)


def test_a_ranker_must_beat_the_shipped_one_to_replace_it():
    given = list(samples())
    first = training.train(given)
    assert first.rival is None
    assert training.train(given, shipped=first.ranker).rival == "shipped"


def other_card(device, name, **rates):
    card = device.target.card.model_copy(update={"name": name, **rates})
    return replace(device, name=name, target=device.target.model_copy(update={"card": card}))


def faster_card(factor):
    rates = {name: factor * it for name, it in GPU.target.card if name.endswith(("ghz", "ps"))}
    return other_card(GPU, "faster card", **rates)


def test_a_ranker_serves_the_other_cards_of_its_architecture():
    training.train(list(samples())).ranker.save(own_models())
    twin = other_card(GPU, "another name")
    assert chosen_kernel(layer(52, 20), twin) == ("implicit_gemm", "actor_critic", [])
    # The made-up times follow the image's size, not the card's rates, so this choice is open.
    selector = Selector(layer(52, 20), OFFERED, faster_card(1.4))
    [choice, *_], _ = selector.choose(check=False)
    assert choice.source == "actor_critic"
    assert f"timed on {Hardware.of(GPU).name}" in selector.notes[0]
    older = replace(describe("emu:gfx90a"), emulated=False)
    assert ranker_for(Hardware.of(older), OP) is None


def test_a_card_that_is_twice_as_fast_in_everything_has_the_same_shares():
    instance = next(each for each in OFFERED if each.kernel == "implicit_gemm")
    problem, rows = layer(20), []
    for target in (GPU.target, faster_card(2).target):
        candidates, _ = shortlist(problem, [instance], target, Options(split_k=1))
        [row] = features_of(problem_features(problem, target), candidates, target)
        ratios = rate_ratios(GPU.target.card, target.card, problem.dtype)
        shares = (name for name in ratios if not name.endswith("per_time"))
        rows.append({name: row[name] * ratios[name] for name in shares})
    assert rows[0] == pytest.approx(rows[1])


def test_an_h200_gets_the_shipped_ranker():
    h200 = other_card(replace(describe("emu:sm_90a"), emulated=False), "NVIDIA H200")
    assert "H100" in ranker_for(Hardware.of(h200), "gemm").device
    assert ranker_for(Hardware.of(describe("emu:sm_90a")), "gemm") is None


def test_a_type_that_the_ranker_never_met_is_left_to_the_cost_model():
    training.train(list(samples())).ranker.save(own_models())
    sources = {}
    for dtype in (BF16, FP32):
        problem = layer(52, 20).model_copy(update={"dtype": dtype})
        selector = Selector(problem, ckprof.instances(OP, "gfx942", dtype=dtype.name), GPU)
        sources[dtype] = selector.choose(check=False)[0][0].source
    assert sources == {BF16: "actor_critic", FP32: "cost_model"}
    assert f"no trained model for this kind of {OP}" in selector.notes[0]
