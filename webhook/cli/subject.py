"""Finds the cluster and the configuration that `plan`, `drill` and `preflight` work on."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypedDict

import click

from podspread.policies import kinds
from podspread.policies.config.load import load_config
from podspread.policies.config.schema import Config
from podspread.policies.errors import InputError
from podspread.policies.eviction.context import Context
from podspread.policies.moves.ledger import Ledger
from podspread.policies.planner import Plan, make_plan
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cli.input.files import read_cluster_files
from podspread.webhook.cli.input.gaps import gaps_in
from podspread.webhook.cli.input.text import name_of
from podspread.webhook.cli.options import (
    FILE,
    Command,
    cluster_options,
    named_policy,
    optional_config_options,
    which_installation_option,
)
from podspread.webhook.cli.output.terminal import Progress, note
from podspread.webhook.cluster.api import connect
from podspread.webhook.cluster.list_all import read_cluster
from podspread.webhook.cluster.release.find_release import Hidden, Installed, find_installed

_FEWEST_NAMESPACES = 4  # Kubernetes makes them itself.


class Subject(NamedTuple):
    snapshot: Snapshot
    config: Config
    installed: Installed | None
    warnings: list[str]
    origin: str  # The cluster or the files, in words.
    cluster_info_namespaces: int = 0  # Zero unless it is from `kubectl cluster-info dump`.

    def require(self, needed: Iterable[kinds.Kind], *, check: str) -> None:
        """A check that has found nothing passes only if nothing that it needs is known to be missing."""
        cannot = f"{check} found nothing, but cannot pass, as"
        if 0 < self.cluster_info_namespaces < _FEWEST_NAMESPACES:
            raise InputError(f"{cannot} the input has only some namespaces; give `cluster-info dump` -A")
        # Every cluster has Namespaces, and `cluster-info dump` never asks for budgets.
        left_out = (kinds.NAMESPACE, *([kinds.DISRUPTION_BUDGET] if self.cluster_info_namespaces else []))
        for kind in needed:
            if self.snapshot.why_unlisted(kind) or (kind in left_out and not self.snapshot.knows(kind)):
                raise InputError(f"{cannot} it needs the cluster's {kind.plural}, and those are unknown")

    def planner(self, progress: Progress, policy: str | None) -> partial[Plan]:
        """`make_plan` for this cluster, trying `policy` on the pods that have none."""
        return partial(
            make_plan,
            self.snapshot,
            self.config,
            trial_policy=policy,
            ledger=self._ledger(),
            home=self.installed.namespace if self.installed else None,
            progress=progress.planning,
        )

    def context(self, *, now: float) -> Context:
        """What the reconciler would decide by."""
        home = self.installed.namespace if self.installed else None
        ledger = self._ledger() or Ledger()
        return Context(snapshot=self.snapshot, config=self.config, now=now, ledger=ledger, home=home)

    def _ledger(self) -> Ledger | None:
        """Adds a warning if it is unreadable."""
        try:
            return Ledger.loads(self.installed.ledger) if self.installed else None
        except InputError as error:
            self.warnings.append(f"open moves and back-offs are left out, as {error}")
            return None


class _Details(TypedDict):
    """What to read of objects besides what decides a placement."""

    programs: bool
    contents: bool


def subject_options(command: Command) -> Command:
    """The options that `read_subject` takes as keywords, except --namespace and --policy."""
    text = "A file or folder from `podspread dump` or kubectl; - is standard input. May be repeated."
    file = click.option("--cluster", "clusters", type=FILE, metavar="FILE", multiple=True, help=text)
    return file(optional_config_options(cluster_options(which_installation_option(command))))


def read_subject(
    progress: Progress,
    *,
    also: Sequence[kinds.Kind],
    programs: bool = False,
    namespace: str | None,
    policy: str | None,
    applies: bool = False,
    clusters: Sequence[str],
    config: Config | None,
    **live: str | None,
) -> Subject:
    """Reads the files or the live cluster, and checks that it has the namespace and the policy.

    `also` names the kinds that the command reads besides the snapshot's own, and `programs` asks for what
    pods run, which only a drill needs. If the command `applies` manifests, the namespace may be new.
    """
    if clusters and (given := [name for name, value in live.items() if value]):
        raise click.UsageError(f"--{given[0]} is for a live cluster; leave out either it or --cluster")
    also = (*also, kinds.AUTOSCALER, kinds.RESOURCE_QUOTA) if applies else also
    details = _Details(programs=programs, contents=applies)
    subject = (
        _filed(clusters, also, details, config, progress)
        if clusters
        else _live(also, details, config, progress, **live)
    )
    _check_choices(subject, None if applies else namespace, policy)
    if subject.installed and not config:
        progress.show("")
        note(f"Using the configuration installed as {subject.installed}.")
    return subject


def _live(
    also: Sequence[kinds.Kind],
    details: _Details,
    config: Config | None,
    progress: Progress,
    *,
    kubeconfig: str | None,
    context: str | None,
    installation: str | None,
) -> Subject:
    progress.show("Connecting")
    api = connect(kubeconfig=kubeconfig, context=context)
    try:
        installed, warnings = find_installed(api, which=installation), []
    except Hidden as error:
        installed, warnings = None, [] if config else [f"{error}; these are the defaults"]
    config = config or (_installed_config(installed) if installed else load_config())
    snapshot = read_cluster(api, also, **details, progress=progress.reading)
    warnings += gaps_in(snapshot, also, is_file=False)
    origin = f"the cluster of context {context}" if context else f"the cluster at {api.address}"
    return Subject(snapshot, config, installed, warnings, origin)


def _installed_config(installed: Installed) -> Config:
    try:
        return load_config(installed.config)
    except InputError as error:
        raise InputError(
            f"the configuration installed as {installed}: {error}. Use the installed version of podspread, "
            "or pass --values."
        ) from None


def _filed(
    paths: Sequence[str],
    also: Sequence[kinds.Kind],
    details: _Details,
    config: Config | None,
    progress: Progress,
) -> Subject:
    progress.show(f"Reading {', '.join(map(name_of, paths))}")
    snapshot, dumped, cluster_info_namespaces = read_cluster_files(paths, also=also, **details)
    installed = dumped.installed if dumped else None
    config = config or (_installed_config(installed) if installed else load_config())
    warnings = [*(dumped.warnings() if dumped else ()), *gaps_in(snapshot, also, is_file=True)]
    origin = ", ".join(map(name_of, paths)) + (f", dumped at {dumped.time}" if dumped else "")
    return Subject(snapshot, config, installed, warnings, origin, cluster_info_namespaces)


def _check_choices(subject: Subject, namespace: str | None, policy: str | None) -> None:
    if policy is not None and named_policy(policy, subject.config).match:
        raise InputError(f"--policy: {policy} chooses its own pods by `match`, and needs no --policy")
    snapshot = subject.snapshot
    if (
        namespace is not None
        and not snapshot.namespace(namespace)
        and namespace not in snapshot.pods.namespaces()
    ):
        raise InputError(f"--namespace: the cluster has no namespace {namespace!r}")
