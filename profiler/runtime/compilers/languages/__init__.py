"""The languages of foreign kernels. Each module lists its own in `LANGUAGES`."""
