"""What every part of one reconciler process works with."""

from collections.abc import Callable
from typing import NamedTuple

from podspread.policies.config.schema import Config
from podspread.webhook.cluster.api import Api
from podspread.webhook.installation import Installation
from podspread.webhook.runtime import Runtime


class Environment(NamedTuple):
    api: Api
    installation: Installation
    config: Config
    runtime: Runtime
    leading: Callable[[], bool]  # Whether the Lease is ours right now. A dry run always leads.
    dry_run: bool = False  # It writes nothing.
