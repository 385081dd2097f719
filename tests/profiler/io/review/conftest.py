from tests.profiler.cli.conftest import cli, uid  # noqa: F401
