# How the CK Tile of November 2025 spells its kernels. docs/guide/ck_tile.md describes the format.
release: November 2025

# Later releases drop the hot loop, the tail number and the memory operation from these types.
probe:
  ck_tile/ops/gemm/pipeline/gemm_pipeline_problem.hpp: [HasHotLoop_, TailNum_, FixedVectorSize_]
  ck_tile/ops/epilogue/cshuffle_epilogue.hpp: [MemoryOperation_, BlockedXDLN_PerWarp_]
  ck_tile/ops/grouped_convolution/utils/grouped_convolution_utils.hpp: [FixedGemmParams]
  ck_tile/ops/fmha/pipeline/tile_fmha_traits.hpp: [kDoFp8StaticQuant_, kSkipMinSeqlenQ_]

words:
  dtype: &types {fp16: ck_tile::half_t, bf16: ck_tile::bf16_t, fp32: float}
  c_dtype: *types
  a_layout: &layouts {row: ck_tile::tensor_layout::gemm::RowMajor, column: ck_tile::tensor_layout::gemm::ColumnMajor}
  b_layout: *layouts
  base_pipeline:
    compv1: BaseGemmPipelineAgBgCrCompV3  # It has no variants, and ignores what this one answers.
    mem: BaseGemmPipelineAgBgCrMem
    compv3: BaseGemmPipelineAgBgCrCompV3
    compv4: BaseGemmPipelineAgBgCrCompV4
  pipeline:
    compv1: GemmPipelineAGmemBGmemCRegV1
    mem: GemmPipelineAgBgCrMem
    compv3: GemmPipelineAgBgCrCompV3
    compv4: GemmPipelineAgBgCrCompV4
    qr: BlockFmhaPipelineQRKSVS
    qr_async: BlockFmhaPipelineQRKSVSAsync
  scheduler: {intrawave: Intrawave, interwave: Interwave}
  specialization: {default: Default, 1x1_pad0: Filter1x1Pad0, 1x1_stride1_pad0: Filter1x1Stride1Pad0}
  direction: {fwd: Fwd, bwd_data: BwdData, bwd_weight: BwdWeight}
  epilogue:
    cshuffle: |-
      ck_tile::CShuffleEpilogue<ck_tile::CShuffleEpilogueProblem<
          $dtype, $dtype, ck_tile::tuple<>, float, $c_dtype, ck_tile::tuple<>,
          ck_tile::tensor_layout::gemm::RowMajor, PassThrough, $block_m, $block_n, $warps_m, $warps_n,
          $warp_tile_m, $warp_tile_n, $warp_tile_k, $transpose_c,
          ck_tile::memory_operation_enum::$memory_operation>>
    default: |-
      ck_tile::DefaultGemm2DEpilogue<ck_tile::DefaultGemm2DEpilogueProblem<
          $dtype, $dtype, ck_tile::tuple<>, float, $c_dtype, ck_tile::tuple<>,
          ck_tile::tensor_layout::gemm::RowMajor, PassThrough, $block_m, $block_n, $pad_m, $pad_n,
          $warp_tile_m, $warp_tile_n, $warp_tile_k, $transpose_c>>

parts:
  shape: |-
    using PassThrough = ck_tile::element_wise::PassThrough;
    using Shape = ck_tile::TileGemmShape<ck_tile::sequence<$block_m, $block_n, $block_k>,
                                         ck_tile::sequence<$warps_m, $warps_n, 1>,
                                         ck_tile::sequence<$warp_tile_m, $warp_tile_n, $warp_tile_k>>;
    using Partitioner = ck_tile::GemmSpatiallyLocalTilePartitioner<Shape, $group_num, $m01>;
  main_loop: |-
    // This is the variant of the main loop that suits $steps steps along K.
    using Loop = ck_tile::$base_pipeline<Problem<true, ck_tile::TailNumber::Full>>;
    using Pipeline =
        ck_tile::$pipeline<Problem<Loop::BlockHasHotloop($steps), Loop::GetBlockLoopTailNum($steps)>>;
  check_main_loop: |-
    if (Loop::BlockHasHotloop(given.steps) != Loop::BlockHasHotloop($steps) ||
        Loop::GetBlockLoopTailNum(given.steps) != Loop::GetBlockLoopTailNum($steps)) {
      return refuse("its main loop needs another variant than the one that was compiled");
    }
  convolution: |-
    $shape
    using Convolution = ck_tile::GroupedConvTraits<
        $spatial_dims, ck_tile::ConvolutionSpecialization::$specialization,
        ck_tile::tensor_layout::convolution::$x_layout, ck_tile::tensor_layout::convolution::$w_layout,
        ck_tile::tuple<>, ck_tile::tensor_layout::convolution::$y_layout, $vector_a, $vector_b, $vector_c>;
    using Traits = ck_tile::TileGemmUniversalTraits<
        true, true, true, $double_smem_buffer, Convolution::AsLayout$direction,
        Convolution::BsLayout$direction, Convolution::CLayout$direction>;
    template <bool has_hot_loop, ck_tile::TailNumber tail>
    using Problem = ck_tile::UniversalGemmPipelineProblem<
        $dtype, $dtype, float, Shape, Traits, ck_tile::GemmPipelineScheduler::$scheduler,
        has_hot_loop, tail, PassThrough, PassThrough, $dtype, true, $vector_a, $vector_b>;
    $main_loop
    using Epilogue = ck_tile::CShuffleEpilogue<ck_tile::CShuffleEpilogueProblem<
        $dtype, $dtype, ck_tile::tuple<>, float, $c_dtype, ck_tile::tuple<>,
        ck_tile::tensor_layout::gemm::RowMajor, PassThrough, $block_m, $block_n, $warps_m, $warps_n,
        $warp_tile_m, $warp_tile_n, $warp_tile_k, false,
        ck_tile::memory_operation_enum::$memory_operation, 1, true, $vector_c>>;
  convolution_launch: |-
    $check_main_loop
    const ck_tile::conv::ConvParam sizes($spatial_dims, given.g, given.n, given.k, given.c,
                                         list(given.filter), list(given.input), list(given.strides),
                                         list(given.dilations), list(given.left_pads), list(given.right_pads));
    const auto arguments = Kernel::MakeKernelArgs({sizes, given.x, given.w, {}, given.y, given.split_k});
    if (Kernel::IsSupportedArgument(arguments)) launch(arguments, Kernel::GridSize(arguments), Kernel::BlockSize());

operations:
  gemm:
    includes: [ck_tile/ops/gemm.hpp, ck_tile/ops/epilogue.hpp]
    flags: &gemm_flags [-mllvm, -enable-noalias-to-md-conversion=0]  # As in CK's examples and tests.
    type: |-
      $shape
      using Traits = ck_tile::TileGemmUniversalTraits<
          $pad_m, $pad_n, $pad_k, $double_smem_buffer, $a_layout,
          $b_layout, ck_tile::tensor_layout::gemm::RowMajor, $transpose_c>;
      template <bool has_hot_loop, ck_tile::TailNumber tail>
      using Problem = ck_tile::UniversalGemmPipelineProblem<
          $dtype, $dtype, float, Shape, Traits, ck_tile::GemmPipelineScheduler::$scheduler,
          has_hot_loop, tail>;
      $main_loop
      using Epilogue = $epilogue;
      using Kernel = ck_tile::GemmKernel<Partitioner, Pipeline, Epilogue>;
      constexpr int blocks_per_cu = $blocks_per_cu;
    arguments: Kernel::UniversalGemmKernel::KernelArgs
    launch: |-
      $check_main_loop
      const auto arguments = Kernel::MakeKernelArgs({given.a, given.b, given.c, given.split_k, given.m, given.n,
                                                     given.k, given.stride_a, given.stride_b, given.stride_c});
      if (Kernel::IsSupportedArgument(arguments)) {
        launch(arguments, Kernel::GridSize(given.m, given.n, given.split_k), Kernel::BlockSize());
      }

  grouped_conv_fwd:
    includes: &convolution_includes
      [ck_tile/ops/gemm.hpp, ck_tile/ops/epilogue.hpp, ck_tile/ops/grouped_convolution.hpp]
    flags: *gemm_flags
    type: |-
      $convolution
      using Kernel = ck_tile::GroupedConvolutionForwardKernel<Convolution, Partitioner, Pipeline, Epilogue>;
      constexpr int blocks_per_cu = $blocks_per_cu;
    arguments: Kernel::GroupedConvFwdKernelArgsSpecialized
    launch: $convolution_launch

  grouped_conv_bwd_data:
    includes: *convolution_includes
    flags: *gemm_flags
    type: |-
      $convolution
      using Kernel = ck_tile::GroupedConvolutionBackwardDataKernel<Convolution, Partitioner, Pipeline, Epilogue>;
      constexpr int blocks_per_cu = $blocks_per_cu;
    arguments: Kernel::GroupedConvBwdDataKernelArgsSpecialized
    launch: $convolution_launch

  grouped_conv_bwd_weight:
    includes: *convolution_includes
    flags: *gemm_flags
    type: |-
      $convolution
      using Kernel = ck_tile::GroupedConvolutionBackwardWeightKernel<Convolution, Partitioner, Pipeline, Epilogue>;
      constexpr int blocks_per_cu = $blocks_per_cu;
    arguments: Kernel::GroupedConvBwdWeightKernelArgsSpecialized
    launch: $convolution_launch

  fmha_fwd:
    includes: [ck_tile/ops/fmha.hpp, ck_tile/ops/epilogue.hpp]
    flags: [-DCK_TILE_FMHA_FWD_FAST_EXP2=1, -fgpu-flush-denormals-to-zero]
    type: |-
      using Shape = ck_tile::TileFmhaShape<
          ck_tile::sequence<$qk_block_m, $qk_block_n, $qk_block_k, $pv_block_n, $pv_block_k, $head_size>,
          ck_tile::sequence<$warps, 1, 1>, ck_tile::sequence<$qk_warp_tile_m, $qk_warp_tile_n, $qk_warp_tile_k>,
          ck_tile::sequence<$warps, 1, 1>, ck_tile::sequence<$pv_warp_tile_m, $pv_warp_tile_n, $pv_warp_tile_k>,
          true>;
      using Traits = ck_tile::TileFmhaTraits<
          $pad_s, $pad_s_k, $pad_d, $pad_d_v, false, ck_tile::BlockAttentionBiasEnum::NO_BIAS, false,
          $lse, false, false, $occupancy, false>;
      using Problem = ck_tile::BlockFmhaPipelineProblem<
          $dtype, $dtype, $dtype, float, float, $dtype, uint8_t,
          float, $dtype, float, $dtype, Shape, false,
          ck_tile::ComposedAttention<0, CK_TILE_FMHA_FWD_FAST_EXP2>,
          ck_tile::SimplifiedGenericAttentionMask<$has_mask>, false, Traits>;
      using Epilogue =
          ck_tile::Default2DEpilogue<ck_tile::Default2DEpilogueProblem<float, $dtype, $pad_s, $pad_d_v>>;
      using Kernel = ck_tile::FmhaFwdKernel<ck_tile::$pipeline<Problem>, Epilogue>;
      constexpr int blocks_per_cu = Kernel::kBlockPerCu;
    arguments: Kernel::Kargs
    launch: |-
      using Corner = ck_tile::GenericAttentionMaskEnum;
      const auto corner = given.mask_from_bottom ? Corner::MASK_FROM_BOTTOM_RIGHT : Corner::MASK_FROM_TOP_LEFT;
      // The zeros are for the soft cap, the bias and dropout. Strides go by batch, head and row.
      const auto arguments = Kernel::MakeKargsImpl(
          given.q, given.k, given.v, nullptr, nullptr, given.lse, given.o,
          given.s, given.s_k, given.d, given.d_v, given.h, given.h / given.h_k, given.scale, 1, 1, 0,
          given.q_strides[2], given.k_strides[2], given.v_strides[2], 0, 0, given.o_strides[2],
          given.q_strides[1], given.k_strides[1], given.v_strides[1], 0, 0, given.s, given.o_strides[1],
          given.q_strides[0], given.k_strides[0], given.v_strides[0], 0, 0, given.h * given.s, given.o_strides[0],
          given.mask_left, given.mask_right, static_cast<int>(corner), 0, false, std::pair<uint64_t, uint64_t>{});
      launch(arguments, Kernel::GridSize(given.b, given.h, given.s, given.d_v), Kernel::BlockSize());
