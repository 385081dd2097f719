import shutil

import pytest

from tests.profiler.cli.conftest import cli  # noqa: F401
from tests.profiler.select.fleet.support import ROOT
from tests.profiler.select.store.conftest import own_home  # noqa: F401


@pytest.fixture(scope="package")
def installed(tmp_path_factory):
    """A copy of ckprof for the many processes to run, which may keep its bytecode."""
    package = shutil.copytree(ROOT / "ckprof", tmp_path_factory.mktemp("installed") / "ckprof")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(package.parent))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield package
