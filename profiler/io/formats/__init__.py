"""The ways in which people write problems down."""
