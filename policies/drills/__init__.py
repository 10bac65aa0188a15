"""`drill`: what losing some nodes would do to every workload, at once and after rescheduling."""

from podspread.policies.drills.report import Drill
from podspread.policies.drills.simulate import run_drill

__all__ = ["Drill", "run_drill"]
