"""Which BLAS library PyTorch calls for a matrix product."""

import torch

from ckprof.registry.hardware.dtypes import DType

_ROCM_LIBRARIES = {"Cublaslt": "hipBLASLt", "Ck": "Composable Kernel"}


def blas_library(dtype: DType, *, with_bias: bool = False) -> str:
    """`with_bias` is for `torch.addmm` with a vector, which PyTorch may give to another library."""
    if not torch.version.hip:
        return "cuBLAS"
    if dtype.bits <= 8:
        return "hipBLASLt"
    # This follows the card and the release. It is rocBLAS on gfx11, for example.
    library = _ROCM_LIBRARIES.get(torch.backends.cuda.preferred_blas_library().name, "rocBLAS")
    # For a bias, PyTorch first tries hipBLASLt, and does not tell whether that succeeded.
    return f"hipBLASLt or {library}" if with_bias and library != "hipBLASLt" else library
