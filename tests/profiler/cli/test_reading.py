"""The options and notes of `--from`."""

import pytest


@pytest.mark.parametrize("command", ["run --dry-run", "select --no-check"])
def test_an_unknown_column_is_named_with_the_option_that_ignores_it(cli, tmp_path, command):
    (path := tmp_path / "shapes.csv").write_text("m,n,k,My Tile\n8,16,32,big\n")
    refused = cli(f"{command} --device emu:gfx942 --from", path)
    assert (refused.status, refused.out) == (2, "")
    assert "--ignore-column my_tile" in " ".join(refused.err.split())
    assert cli(f"{command} --device emu:gfx942 --ignore-column my_tile --from", path).status == 0


@pytest.mark.parametrize(("arch", "dtype"), [("gfx942", "tf32"), ("gfx90a", "fp32")])
def test_miopen_allows_tf32_only_where_the_device_has_it(cli, arch, dtype):
    outcome = cli(f"run MIOpenDriver conv -F 1 -M 0 --dry-run --json --device emu:{arch}")
    assert [record["problem"]["dtype"] for record in outcome.records] == [dtype]
