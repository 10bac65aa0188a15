"""From a snapshot to moves: what is skewed, which eviction would help most, and what stands in its way."""

from podspread.policies.planner.forecast import make_plan
from podspread.policies.planner.results.report import Plan

__all__ = ["Plan", "make_plan"]
