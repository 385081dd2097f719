"""From a launch to a cached binary."""
