"""`ckprof report`, in a real browser where there is one."""

import json
import re
from math import log10

import pytest

from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.records import Record
from tests.profiler.cli.support import EMULATOR as ON_EMULATOR
from tests.profiler.cli.support import LINE
from tests.profiler.io.review.support import EMULATOR, column, result, run, saved

MARKUP = "</script><img src=x onerror=document.title=1><!--$&"
PEER = {"name": "cuBLAS", "time_us": 300.0}
RUNS = [
    run(
        result("slow", 1000.0, registers=96),
        result("fast", 200.0, registers=128),
        result("bad", status="wrong", reason="3 elements differ"),
        result("unfit", status="unsupported", reason="K is odd"),
        label="square",
        peer=PEER,
    ),
    run(result("thin", 20.0), m=16, label="decode", count=30),
]


def test_layers_are_ranked_and_the_totals_count_every_call(opened):
    page = opened(RUNS)
    assert column(page, "layers", "Layer") == ["decode", "square"]
    assert column(page, "layers", "Share") == ["75.0%", "25.0%"]
    assert column(page, "layers", "Bound") == ["memory", "compute"]
    floor_us = 30 * 2 * (4096**2 + 2 * 16 * 4096) / 3060e3 + 2 * 4096**3 / 780e6
    headline = page.locator("#headline b").all_text_contents()
    assert headline == ["800 \N{MICRO SIGN}s", f"{floor_us / 800:.0%}", "1.50\xd7", "4"]
    assert "on 1 of 2 problems" in page.inner_text("#headline")
    assert "1 failed" in page.inner_text("#headline")


def test_points_lie_where_the_axes_say(opened):
    page = opened(RUNS)
    ticks = page.evaluate(
        """[...document.querySelectorAll("#roofline text")].map(it =>
           [it.textContent, it.getAttribute("text-anchor"), it.transform.baseVal[0].matrix.e])"""
    )
    x = {text: left for text, anchor, left in ticks if anchor == "middle"}
    square = page.locator("circle", has_text="square")
    decades = (float(square.get_attribute("cx")) - x["100"]) / (x["1K"] - x["100"])
    assert decades == pytest.approx(log10(4096 / 3 / 100), abs=0.01)
    roof_y = float(re.search(r"([\d.]+)H", page.get_attribute(".roof", "d"))[1])
    square_y, decode_y = (
        float(page.locator("circle", has_text=name).get_attribute("cy")) - roof_y
        for name in ("square", "decode")
    )
    below = [log10(780e6 * us / (2 * m * 4096**2)) for m, us in ((4096, 200), (16, 20))]
    assert square_y / decode_y == pytest.approx(below[0] / below[1])
    square.click()
    assert page.inner_text("#instances-heading") == "Instances of square"


def test_the_keyboard_chooses_sorts_and_filters(opened):
    page = opened(RUNS)
    page.get_by_role("button", name="square").press("Enter")
    assert page.evaluate("document.activeElement.id") == "instances-heading"
    assert column(page, "instances", "UID") == ["fast", "slow", "bad"]
    time = page.locator("#instances").get_by_role("columnheader", name="Time")
    time.get_by_role("button").press("Enter")
    page.keyboard.press("Space")
    assert column(page, "instances", "UID") == ["slow", "fast", "bad"]
    assert time.get_attribute("aria-sort") == "descending"
    page.get_by_label("Refused and pruned too").check()
    page.get_by_label("Filter the instances").fill("ODD k")
    assert column(page, "instances", "UID") == ["unfit"]


def test_names_stay_text(opened):
    failed = result(MARKUP, status="fault", reason=MARKUP, type_string=MARKUP)
    device = {**RUNS[0]["device"], "name": MARKUP}
    named = run(
        result("a", 1.0), failed, label=MARKUP, device=device, peer={**PEER, "name": MARKUP}
    )
    page = opened(named, "--title", MARKUP)
    assert page.title() == page.inner_text("h1") == MARKUP
    assert column(page, "layers", "Layer") == [MARKUP]
    assert column(page, "instances", "Check")[1] == f"fault{MARKUP}"
    assert page.locator("img").count() == 0


def test_estimates_are_labelled_and_never_added_to_measurements(opened):
    page = opened([run(result("a", estimate_us=50.0), device=EMULATOR), *RUNS])
    assert "est" not in page.inner_text("#layers thead").replace("Best", "")
    assert page.locator("#headline b").first.inner_text().startswith("800")
    page.get_by_label("Device").select_option("emulated gfx942")
    assert "Nothing here was timed" in page.inner_text("#notices")
    assert re.match(r"Estimated time\s+50.0", page.inner_text("#headline"))
    assert column(page, "layers", "Time, \N{MICRO SIGN}s (est.)") == ["50.0"]
    assert "Estimated TFLOP/s" in page.text_content("#roofline")


def test_thousands_of_rows_on_a_narrow_dark_screen(opened):
    runs = [run(*(result(f"u{m}-{n}", m + n / 8) for n in range(5)), m=m) for m in range(1, 1001)]
    page = opened(runs, viewport={"width": 360, "height": 640}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 25)"
    page.get_by_role("button", name="Show all layers").click()
    assert page.inner_text("#instances [role=status]") == "The first 100 of 5,000 results"
    page.locator("#instances thead").get_by_text("Time").click()
    assert column(page, "instances", "UID")[:2] == ["u1-0", "u1-1"]
    page.locator("#instances .more").click()
    assert page.locator("#instances tbody tr").count() == 600


@pytest.mark.parametrize(
    "runs",
    [
        "Best Perf: 0.25 ms, 4 TFlops, 120 GB/s, DeviceGemm<256>",
        run(result("a", status="wrong")),
        run(result("a", 2.0), m=0),
    ],
    ids=["a log", "no winner", "no work"],
)
def test_what_has_no_place_on_the_roofline_is_still_listed(opened, runs):
    page = opened(runs)
    assert page.locator("tbody tr").count() == 2
    assert not re.search(r"NaN|undefined|null|Infinity", page.inner_text("main"))


def layers_in(path):
    data = json.loads(re.search(r'application/json">(.*?)</script>', path.read_text())[1])
    [device] = data["devices"]
    return [(layer["label"], layer["count"], len(layer["rows"])) for layer in device["layers"]]


def test_the_store_with_a_workloads_names_and_counts(cli, uid, tmp_path, monkeypatch):
    monkeypatch.setenv("CKPROF_HOME", str(tmp_path))
    out = tmp_path / "report.html"
    assert "the store holds no results" in cli("report --out", out).err
    cli(f"run {LINE} {ON_EMULATOR} --instance {uid}")
    workload = saved(tmp_path / "list", f"- {{name: mine, count: 7, command: {LINE}}}\n- gemm\n")
    assert cli("report --from", workload, "--out", out).status == 0
    assert [(count, rows) for _, count, rows in layers_in(out)] == [(7, 1), (1, 0)]
    assert layers_in(out)[0][0] == "mine"

    [record] = map(Record.model_validate_json, Store().lines())
    monkeypatch.setenv("CKPROF_HOME", str(tmp_path / "older"))
    Store().add([record.model_copy(update={"compile_key": "of an older kernel"})])
    outcome = cli("report --out", out)
    assert (outcome.status, "left out 1 stored result" in outcome.err) == (2, True)
    assert len(layers_in(out)) == 2


def test_it_never_replaces_its_input(cli, tmp_path):
    runs = saved(tmp_path / "runs", RUNS)
    assert cli("report", runs, "--out", runs).status == 2
    assert cli("report", runs, "--out", tmp_path / "absent" / "report.html").status == 2
    assert len(runs.read_text().splitlines()) == 2


def test_a_dash_is_standard_output(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = saved(tmp_path / "runs", RUNS)
    assert cli("report --out page.html", runs).status == 0
    assert cli("report --out -", runs).out == (tmp_path / "page.html").read_text()
    assert "--out needs a file" in cli("import --out -", runs).err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["page.html", "runs"]


def test_it_loads_the_users_kernels(cli, tmp_path):
    outcome = cli("report --out", tmp_path / "page.html", "--instances", tmp_path / "absent.py")
    assert outcome.status == 2
    assert "absent.py" in outcome.err
