"""The raster order of tiles."""

import numpy as np
import pytest

from ckprof.registry.core.launch import Runtime

_BODY = """
const TilePosition at = rasterise<512>(block_index(), config.down, config.across);
const Vector<int32, 4> found{{at.matrix, at.row, at.column}};
store_global(config.out, block_index() * 4, found, thread == 0);
"""


@pytest.mark.parametrize(("down", "across"), [(3, 2), (8, 3), (11, 5)])
def test_tiles_go_down_the_columns_of_groups_of_2048_rows(run, down, across):
    tiles = sorted(np.ndindex(2, down, across), key=lambda at: (at[0], at[1] // 4, at[2], at[1]))
    out = np.zeros((len(tiles), 4), np.int32)
    sizes = {"down": Runtime(down), "across": Runtime(across)}
    run(_BODY, blocks=len(tiles), headers=["tile/raster.hpp"], out=out, **sizes)
    np.testing.assert_array_equal(out[:, :3], tiles)


def _places(run, function, on, blocks):
    out = np.zeros(blocks, np.int32)
    body = (
        f"store_global(config.out, block_index(), Vector<int32, 1>{{{{{function}()}}}}, !thread);"
    )
    run(body, on, blocks=blocks, headers=["tile/raster.hpp"], out=out)
    return out


@pytest.mark.parametrize("blocks", [1, 5, 8, 43, 304])
def test_each_xcd_takes_one_contiguous_share(run, blocks):
    places = _places(run, "ordered_block_index", "gfx942", blocks)
    shares = [places[xcd::8] for xcd in range(8)]
    np.testing.assert_array_equal(np.concatenate(shares), range(blocks))


@pytest.mark.parametrize("blocks", [5, 128, 301])
def test_xcds_take_runs_of_16_in_turn(run, blocks):
    places = _places(run, "ordered_block_index_in_runs", "gfx942", blocks)
    runs = [places[at : at + 128][xcd::8] for at in range(0, blocks, 128) for xcd in range(8)]
    np.testing.assert_array_equal(np.concatenate(runs), range(blocks))


def test_a_card_with_one_l2_keeps_the_order(run):
    np.testing.assert_array_equal(_places(run, "ordered_block_index", "gfx90a", 43), range(43))
