"""The gradients of attention by cuDNN, and by FlashAttention-2."""

from ckprof.profiler.torch.peers.attention import by_cudnn as prepare
from ckprof.profiler.torch.peers.attention import by_flash as prepare_second

__all__ = ["prepare", "prepare_second"]
