import pytest

from benchmarks.browser import browser_path, chromium
from tests.profiler.cli.conftest import cli, uid  # noqa: F401
from tests.profiler.io.review.support import saved


@pytest.fixture
def compare(cli, tmp_path):  # noqa: F811
    def both(old, new, *options, columns=100):
        files = saved(tmp_path / "old", old), saved(tmp_path / "new", new)
        return cli("compare", *files, *options, columns=columns)

    return both


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright")
    if not browser_path():
        pytest.skip("needs Chromium")
    with chromium() as running:
        yield running


@pytest.fixture
def opened(browser, cli, tmp_path):  # noqa: F811
    """Opens a report, and at the end requires that it made no error and loaded nothing."""
    troubles, pages = [], []

    def open_report(runs, *options, **settings):
        path = tmp_path / "report.html"
        assert cli("report", saved(tmp_path / "runs", runs), "--out", path, *options).status == 0
        pages.append(page := browser.new_page(**settings))
        for event in ("pageerror", "console"):
            page.on(event, troubles.append)
        page.on("request", lambda it: it.url == path.as_uri() or troubles.append(it))
        page.goto(path.as_uri())
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not troubles
