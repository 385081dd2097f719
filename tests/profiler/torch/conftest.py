import pytest


@pytest.fixture
def launched(monkeypatch):
    """The operations that our kernels have served."""
    from ckprof.profiler.torch.operators import kernels

    found, call = [], kernels.Kernel.__call__

    def noted(kernel, *tensors):
        results = call(kernel, *tensors)
        found.append(kernel._problem.op)
        return results

    monkeypatch.setattr(kernels.Kernel, "__call__", noted)
    return found
