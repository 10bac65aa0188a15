"""Keeps the history of moves in a ConfigMap of its own, which nothing watches."""

from collections.abc import Iterable

from podspread.policies.moves import history
from podspread.policies.moves.history import FinishedMove
from podspread.webhook.cluster.api import Api, read_as
from podspread.webhook.cluster.kinds import CONFIG_MAP
from podspread.webhook.cluster.objects import ConfigMap
from podspread.webhook.installation import HISTORY_KEY, Installation


def add_to_history(api: Api, installation: Installation, moves: Iterable[FinishedMove]) -> None:
    """Safe to repeat. InputError if the history is unreadable; ApiError 409 if someone wrote meanwhile."""
    name, namespace = installation.history, installation.namespace
    found = read_as(ConfigMap, api.ensure(CONFIG_MAP, name, namespace=namespace))
    stored = history.loads(found.data.get(HISTORY_KEY, ""))
    if (merged := history.merged(stored, moves)) != stored:
        unchanged = {"resourceVersion": found.metadata.resource_version}
        patch = {"metadata": unchanged, "data": {HISTORY_KEY: history.dumps(merged)}}
        api.patch(CONFIG_MAP, name, patch, namespace=namespace)
