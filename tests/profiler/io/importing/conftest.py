import pytest

from ckprof.registry.catalog.families import FamilyReader
from tests.profiler.cli.conftest import cli

__all__ = ["cli"]


@pytest.fixture
def family(tmp_path):
    return tmp_path / "family.yaml"


@pytest.fixture
def imported(cli, family):
    """Import a file; its records, and its declarations by UID as they load from the YAML."""

    def run(path, *options, status=0):
        outcome = cli("import --json --force --out", family, path, *options)
        assert outcome.status == status, outcome.err
        declarations = {found.uid: found for found in FamilyReader().check(family)}
        reported = {one["uid"] for record in outcome.records for one in record["instances"]}
        assert reported == set(declarations)
        return outcome.records, declarations

    return run


@pytest.fixture
def saved(tmp_path):
    def save(*lines, name="nhwgc_fp16.conf"):
        (path := tmp_path / name).write_text("\n".join(lines))
        return path

    return save
