"""podspread's evaluation core: spread rules for new pods, and the moves that repair old ones.

Only the names exported here are public. Objects are plain dicts, as the API serves them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from podspread.policies.config.load import load_config
from podspread.policies.config.schema import Config
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.kinds import Kind
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.mutation.admit import Mutation
from podspread.policies.scheduler.plugin import Filter
from podspread.policies.scheduler.snapshot import Snapshot

if TYPE_CHECKING:
    from podspread.policies.drains import Preflight
    from podspread.policies.drills import Drill
    from podspread.policies.library import drill, mutate, plan, preflight
    from podspread.policies.planner import Plan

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


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports the entry points on first use, so that the webhook and the reconciler load no drill."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.library"), name)
