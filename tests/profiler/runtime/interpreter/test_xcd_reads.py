"""Which XCDs load each cache line."""

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.interpreter.xcd_reads import XcdReads
from tests.profiler.runtime.interpreter.support import call, compiled, spans

# Each block reads the row of 256 bytes that `rows` names, and writes a row of its own.
_SOURCE = """
KERNEL(const int* rows, const int* in, int* out) {
  const int block = __builtin_amdgcn_workgroup_id_x(), lane = __builtin_amdgcn_workitem_id_x();
  out[block * 64 + lane] = in[rows[block] * 64 + lane];
}
"""
BLOCKS = np.arange(32, dtype=np.int32)


@pytest.mark.parametrize(
    ("rows", "fetches"), [(BLOCKS % 8, 8), (BLOCKS // 8, 32), (BLOCKS * 0, 8), (BLOCKS % 3, 24)]
)
def test_a_line_counts_once_for_each_xcd_that_loads_it(rows, fetches):
    memory = np.zeros((2, 32, 64), np.int32)
    reads = XcdReads.watching(*spans(memory))
    call(compiled(_SOURCE), rows, *memory, grid=(32, 1, 1), reads=reads)
    assert [reads.fetched_bytes(span) for span in spans(*memory)] == [fetches * 256, 0]
