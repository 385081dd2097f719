release: the tests
probe:
  ck_tile/core.hpp: [RowGemm]
words:
  dtype: {fp16: _Float16}
operations:
  gemm:
    includes: [ck_tile/core.hpp]
    type: |-
      using Kernel = ck_tile::RowGemm<$dtype, $block_n>;
      constexpr int blocks_per_cu = $blocks_per_cu;
    arguments: Kernel::Arguments
    launch: |-
      if (given.k % 2) return ck_tile::CK_TILE_ERROR("K is odd!");
      const Kernel::Arguments arguments{given.n, given.k, ($dtype*)given.a, ($dtype*)given.b, ($dtype*)given.c};
      launch(arguments, dim3(1, (given.n + $block_n - 1) / $block_n, given.m), Kernel::kBlockSize);
