"""The plans that this process has made, so that asking again costs microseconds."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.store.database import ADDITIONS
from ckprof.profiler.select.store.records import fields_of, problem_key
from ckprof.registry.catalog.extensions import own_models
from ckprof.registry.catalog.files import VARIABLE

MOST_PLANS = 1024


class _Cached(NamedTuple):
    plan: Plan
    problem_key: str
    additions: int


_plans: OrderedDict[Hashable, _Cached] = OrderedDict()
_lock = threading.Lock()


def cached_plan(question: Hashable, make: Callable[[], Plan]) -> Plan:
    """The cached answer to `question`, or else the plan from `make`.

    A plan is dropped when this process stores new results for its problem or sees its instance
    fail. The least recently used plan is dropped when the cache is full.
    """
    key = question, os.environ.get("CKPROF_HOME"), os.environ.get(VARIABLE), own_models()
    with _lock:
        if plan := _standing(key):
            return plan
    made = make()
    problem = problem_key(made.problem.op, fields_of(made.problem))
    with _lock:
        if plan := _standing(key):
            return plan
        _plans[key] = _Cached(made, problem, _additions(made, problem))
        if len(_plans) > MOST_PLANS:
            _plans.popitem(last=False)
    return made


def _standing(key: Hashable) -> Plan | None:
    found = _plans.get(key)
    if not found or found.additions != _additions(found.plan, found.problem_key):
        return None
    _plans.move_to_end(key)
    return found.plan


def _additions(plan: Plan, problem: str) -> int:
    return ADDITIONS[problem] + ADDITIONS[plan.uid]
