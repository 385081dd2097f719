import pytest


@pytest.fixture
def hopper(gpu):
    if not gpu.target.has_tensor_copy:
        pytest.skip("needs a Hopper GPU")
    return gpu
