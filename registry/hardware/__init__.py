"""Element types, matrix instructions and targets, as data."""
