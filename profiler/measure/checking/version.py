"""The version of the check. A verdict counts only if today's version gave it."""

from ckprof.registry.core.problem import Problem

CHECKER_VERSION = 2
"""Raise it whenever the check starts to reject what it accepted, or to accept what it rejected."""


def checker_of(problem: Problem) -> int:
    """The version for this problem, whose reference may be the user's own."""
    return CHECKER_VERSION + problem.check_version
