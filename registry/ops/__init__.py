"""One package for each operation. It lists what it adds in `OPERATIONS`."""
