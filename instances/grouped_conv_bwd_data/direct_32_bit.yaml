# yaml-language-server: $schema=../../schemas/family.schema.json
# PyTorch asks for tf32 in every fp32 convolution. The depthwise kernels compute it in fp32.
op: grouped_conv_bwd_data
kernel: depthwise
needs: {vendor: nvidia}
fixed: {pipeline: async, stages: 2, epilogue: direct}
sweep: {dtype: [tf32]}
rows: [nvidia_depthwise_fp32]
---
op: grouped_conv_bwd_data
kernel: direct
needs: {atom: mfma_16x16x4}
fixed: {atom: mfma_16x16x4, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp32]}
rows: [direct_32_bit]
---
op: grouped_conv_bwd_data
kernel: direct
needs: {atom: mfma_16x16x4}
fixed: {atom: mfma_16x16x4, layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [fp32]}
rows: [direct_32_bit]
---
op: grouped_conv_bwd_data
kernel: direct
needs: {atom: mfma_16x16x8_xf32}
fixed: {atom: mfma_16x16x8_xf32, pipeline: prefetch, stages: 1}
sweep: {dtype: [tf32]}
rows: [direct_32_bit]
---
op: grouped_conv_bwd_data
kernel: direct
needs: {atom: mfma_16x16x8_xf32}
fixed: {atom: mfma_16x16x8_xf32, layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [tf32]}
rows: [direct_32_bit]
---
op: grouped_conv_bwd_data
kernel: depthwise
needs: {atom: mfma_16x16x8_xf32}
fixed: {layout: NGCHW, channels_first: true, pipeline: prefetch, stages: 1}
sweep: {dtype: [tf32]}
rows: [amd_depthwise_channels_first]
