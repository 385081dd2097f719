from tests.cli.conftest import cli, uid  # noqa: F401
