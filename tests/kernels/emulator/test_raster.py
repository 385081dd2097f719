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
