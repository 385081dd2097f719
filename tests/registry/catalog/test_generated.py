import jsonschema
import pytest
import yaml

from ckprof.registry.catalog.files import SHIPPED, family_files
from ckprof.registry.catalog.operations import operations
from ckprof.registry.catalog.schemas import schemas
from tests.regenerate import ROOT, generated
from tests.registry.catalog.families import family


@pytest.fixture(scope="module")
def editor():
    schema = schemas()["family.schema.json"]
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_generated_files_are_current():
    files = generated()
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert not stale, "run: python -m tests.regenerate"
    assert set((ROOT / "schemas").iterdir()) <= files.keys()


def test_shipped_families_point_editors_to_a_schema_that_accepts_them(editor):
    for path in family_files(SHIPPED):
        text = path.read_text()
        link = text.splitlines()[0].removeprefix("# yaml-language-server: $schema=")
        assert (path.parent / link).samefile(ROOT / "schemas" / "family.schema.json")
        for document in filter(None, yaml.safe_load_all(text)):
            editor.validate(document)


@pytest.mark.parametrize(
    "rest",
    [
        "rows: [{blok: 1}]",
        "rows: [{block: 64x64}]",
        "sweep: {dtype: [fp17]}",
        "row: []",
        "needs: {atom: mfma}",
        "row_lists: {}",
    ],
)
def test_the_schema_flags_mistakes(editor, rest):
    assert editor.is_valid(yaml.safe_load(family()))
    assert not editor.is_valid(yaml.safe_load(family(rest)))


def test_problem_schemas_accept_what_json_output_holds():
    for operation in operations():
        schema = schemas()[f"{operation.name}.problem.schema.json"]
        jsonschema.validate(operation.example.model_dump(mode="json"), schema)
