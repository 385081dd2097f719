"""Readers of problems: command lines, logs, tables and workloads."""
