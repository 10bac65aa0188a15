"""`--apply`: manifests laid over the cluster that `plan`, `drill` or `preflight` works on."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import click

from podspread.policies import names
from podspread.policies.applying.floors import Planner
from podspread.policies.applying.manifests import merged_with
from podspread.policies.applying.placing import Luck
from podspread.policies.applying.rollout import rolled_out
from podspread.policies.applying.verdict import Check, Question, Verdict, judge
from podspread.policies.drills.losses import Loss
from podspread.policies.errors import InputError
from podspread.policies.workloads.scope import Scope
from podspread.webhook.cli.input.files import MAX_MANIFESTS, read_manifests
from podspread.webhook.cli.input.text import files_in, name_of, reading


def apply(
    paths: Sequence[str],
    scope: Scope,
    check: Check,
    *,
    namespace: str | None,
    keys: Sequence[str] = (),
    at_once: Sequence[Loss] = (),
    planner: Planner | None = None,
) -> Verdict:
    """Judges the manifests, and leaves their pods spread out in the snapshot until the command ends."""
    documents = [each for path in paths for each in _objects_in(path)]
    try:
        manifests = merged_with(scope.snapshot, documents, namespace=namespace or "default")
    except InputError as error:
        raise InputError(f"{', '.join(map(name_of, paths))}: {error}") from None
    wider = (key for key in (*keys, names.ZONE) if key not in (names.HOSTNAME, names.SPOT))
    keys = [*dict.fromkeys(wider), names.HOSTNAME]
    verdict = judge(manifests, scope, Question(check, keys, at_once, planner))
    stack = click.get_current_context().with_resource(ExitStack())
    stack.enter_context(rolled_out(manifests, scope, Luck.SPREAD, [*keys, *(each.nodes for each in at_once)]))
    return verdict


def _objects_in(file_or_folder: str) -> list[dict[str, Any]]:
    found = []
    for path in files_in([file_or_folder]):
        with reading(path, limit=MAX_MANIFESTS) as pieces:
            found += read_manifests(pieces)
    if not found:  # As when the command that was to render them has failed.
        raise InputError(f"{name_of(file_or_folder)}: it holds no objects")
    return found
