"""Measurements of ckprof itself. Run each as `python -m benchmarks.NAME` in the checkout."""
