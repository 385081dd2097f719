"""The implicit GEMMs, which take every layer on every target."""
