"""The parts that several operations put around a main loop."""
