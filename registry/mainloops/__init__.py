"""The main loops that kernels are built on. Each owns its shared-memory layout, rules and cost."""
