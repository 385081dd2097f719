"""Operations and kernels that users declare with one call of `ckprof.extend`."""
