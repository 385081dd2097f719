"""The drivers of MIOpenDriver. Each module here lists its own in `DRIVERS`."""
