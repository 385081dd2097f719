"""The version of the check. A verdict counts only if today's version gave it."""

CHECKER_VERSION = 2
"""Raise it whenever the check starts to reject what it accepted, or to accept what it rejected."""
