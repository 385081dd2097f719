# What `ckprof selftest` times, in this order. The first problem of each operation is also given to
# CK Tile's kernels. Backward data and GEMM have enough problems and networks for `ckprof train`.
dtype: fp16
problems:
  - {name: ResNet-50 conv4 3x3, op: grouped_conv_bwd_data, n: 128, k: 256, c: 256, filter: 3, input: 14x14, left_pads: 1}
  - {name: Square 4096, op: gemm, layout: mk_nk, m: 4096, n: 4096, k: 4096}
  - {name: SDXL self-attention, op: fmha_fwd, b: 2, h: 10, s: 4096, d: 64}
  - {name: ResNeXt-50 conv3, op: grouped_conv_bwd_data, g: 32, n: 128, k: 8, c: 8, filter: 3, input: 28x28, left_pads: 1}
  - {name: Llama-3-8B attention, op: fmha_fwd, b: 1, h: 32, h_k: 8, s: 4096, d: 128, mask: causal}
  - {name: ResNet-50 conv4 3x3, op: grouped_conv_fwd, n: 128, k: 256, c: 256, filter: 3, input: 14x14, left_pads: 1}
  - {name: ResNet-50 conv4 3x3, op: grouped_conv_bwd_weight, n: 128, k: 256, c: 256, filter: 3, input: 14x14, left_pads: 1}

  - {name: ResNeXt-50 conv2, op: grouped_conv_bwd_data, g: 32, n: 128, k: 4, c: 4, filter: 3, input: 56x56, left_pads: 1}
  - {name: ResNeXt-50 conv3 stride 2, op: grouped_conv_bwd_data, g: 32, n: 128, k: 8, c: 8, filter: 3, input: 56x56, left_pads: 1, strides: 2}
  - {name: ResNeXt-50 conv4, op: grouped_conv_bwd_data, g: 32, n: 128, k: 16, c: 16, filter: 3, input: 14x14, left_pads: 1}
  - {name: ResNeXt-50 conv5, op: grouped_conv_bwd_data, g: 32, n: 128, k: 32, c: 32, filter: 3, input: 7x7, left_pads: 1}
  - {name: ResNet-50 conv2 1x1, op: grouped_conv_bwd_data, n: 128, k: 256, c: 64, filter: 1, input: 56x56}
  - {name: ResNet-50 conv2 3x3, op: grouped_conv_bwd_data, n: 128, k: 64, c: 64, filter: 3, input: 56x56, left_pads: 1}
  - {name: ResNet-50 conv3 stride 2, op: grouped_conv_bwd_data, n: 128, k: 128, c: 128, filter: 3, input: 56x56, left_pads: 1, strides: 2}
  - {name: MobileNetV2 depthwise, op: grouped_conv_bwd_data, g: 192, n: 128, k: 1, c: 1, filter: 3, input: 28x28, left_pads: 1}
  - {name: ConvNeXt-T depthwise, op: grouped_conv_bwd_data, g: 384, n: 128, k: 1, c: 1, filter: 7, input: 14x14, left_pads: 3}

  - {name: Llama-3-8B qkv prefill, op: gemm, layout: mk_nk, m: 2048, n: 6144, k: 4096}
  - {name: Llama-3-8B down prefill, op: gemm, layout: mk_nk, m: 512, n: 4096, k: 14336}
  - {name: Llama-3-8B up decode, op: gemm, layout: mk_nk, m: 16, n: 28672, k: 4096}
  - {name: Llama-3-8B down decode, op: gemm, layout: mk_nk, m: 64, n: 4096, k: 14336}
  - {name: BERT-base qkv, op: gemm, layout: mk_nk, m: 4096, n: 2304, k: 768}
  - {name: BERT-base down, op: gemm, layout: mk_nk, m: 512, n: 768, k: 3072}
  - {name: ViT-L up, op: gemm, layout: mk_nk, m: 6304, n: 4096, k: 1024}
  - {name: ViT-L projection, op: gemm, layout: mk_nk, m: 197, n: 1024, k: 1024}
  - {name: Square 1024, op: gemm, layout: mk_nk, m: 1024, n: 1024, k: 1024}
