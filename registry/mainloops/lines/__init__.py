"""The main loop of `kernels/tile/lines.hpp`: a reduction along lines, and an elementwise pass."""
