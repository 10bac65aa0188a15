"""podspread's evaluation core: spread rules for new pods, and the moves that repair old ones.

Only the names exported here are public. Objects are plain dicts, as the API serves them.
"""

from podspread.policies.config.load import load_config
from podspread.policies.config.schema import Config
from podspread.policies.drains import Preflight
from podspread.policies.drills import Drill
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.kinds import Kind
from podspread.policies.library import drill, mutate, plan, preflight
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.mutation.admit import Mutation
from podspread.policies.planner import Plan
from podspread.policies.scheduler.plugin import Filter
from podspread.policies.scheduler.snapshot import Snapshot

__all__ = [
    "CannotPredict",
    "Config",
    "Drill",
    "Filter",
    "InputError",
    "Kind",
    "Mutation",
    "Node",
    "NodeSet",
    "Plan",
    "Pod",
    "Preflight",
    "Snapshot",
    "drill",
    "load_config",
    "mutate",
    "plan",
    "preflight",
]
