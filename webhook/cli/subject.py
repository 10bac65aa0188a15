"""Finds the cluster and the configuration that `plan` and `drill` work on."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import click

from podspread.policies import kinds
from podspread.policies.config.load import load_config
from podspread.policies.config.schema import Config
from podspread.policies.errors import InputError
from podspread.policies.moves.ledger import Ledger
from podspread.policies.planner import Plan, make_plan
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cli.input.files import read_cluster_file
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


class Subject(NamedTuple):
    snapshot: Snapshot
    config: Config
    installed: Installed | None
    warnings: list[str]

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

    def _ledger(self) -> Ledger | None:
        """Adds a warning if it is unreadable."""
        try:
            return Ledger.loads(self.installed.ledger) if self.installed else None
        except InputError as error:
            self.warnings.append(f"open moves and back-offs are left out, as {error}")
            return None


def subject_options(command: Command) -> Command:
    """The options that `read_subject` takes as keywords, except --namespace and --policy."""
    text = "From `podspread dump` or kubectl; - is standard input."
    file = click.option("--cluster", type=FILE, metavar="FILE", help=text)
    return file(optional_config_options(cluster_options(which_installation_option(command))))


def read_subject(
    progress: Progress,
    *,
    also: Sequence[kinds.Kind],
    programs: bool = False,
    namespace: str | None,
    policy: str | None,
    cluster: str | None,
    config: Config | None,
    **live: str | None,
) -> Subject:
    """Reads the file or the live cluster, and checks that it has the namespace and the policy.

    `also` names the kinds that the command reads besides the snapshot's own, and `programs` asks for what
    pods run, which only a drill needs.
    """
    if cluster is not None and (given := [name for name, value in live.items() if value]):
        raise click.UsageError(f"--{given[0]} is for a live cluster; leave out either it or --cluster")
    subject = (
        _live(also, programs, config, progress, **live)
        if cluster is None
        else _filed(cluster, also, programs, config, progress)
    )
    _check_choices(subject, namespace, policy)
    if subject.installed and not config and cluster is None:
        progress.show("")
        note(f"Using the configuration installed as {subject.installed}.")
    return subject


def _live(
    also: Sequence[kinds.Kind],
    programs: bool,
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
    snapshot = read_cluster(api, also, programs=programs, progress=progress.reading)
    if refused := sorted({kind.plural for kind in snapshot.kinds if not snapshot.knows(kind)}):
        warnings.append(
            f"this account may not list {', '.join(refused)}; a move that depends on them "
            "may be missing or wrong"
        )
    return Subject(snapshot, config, installed, warnings)


def _installed_config(installed: Installed) -> Config:
    try:
        return load_config(installed.config)
    except InputError as error:
        raise InputError(
            f"the configuration installed as {installed}: {error}. Use the installed version of podspread, "
            "or pass --values."
        ) from None


def _filed(
    path: str, also: Sequence[kinds.Kind], programs: bool, config: Config | None, progress: Progress
) -> Subject:
    progress.show(f"Reading {name_of(path)}")
    snapshot, dumped = read_cluster_file(
        path, needed=(kinds.NODE, kinds.NAMESPACE), also=also, programs=programs
    )
    installed = dumped.installed if dumped else None
    warnings = dumped.warnings() if dumped else _gaps_in(snapshot)
    if installed and not config and not _has_defaults(installed):
        warnings.append(
            f"these are the defaults, but {installed} was installed with other values; "
            "for --config, the dump has them under podspread.installed.config"
        )
    return Subject(snapshot, config or load_config(), installed, warnings)


def _has_defaults(installed: Installed) -> bool:
    try:
        return load_config(installed.config) == load_config()
    except InputError:
        return False


def _gaps_in(snapshot: Snapshot) -> list[str]:
    """Signs that kubectl was asked for less than a plan needs."""
    if not (populated := list(snapshot.pods.namespaces())):
        return ["the file has no running pods; make it with `kubectl get ...,pods -A`"]
    gaps = []
    if not any(node.ready for node in snapshot.nodes):
        gaps.append("no node of the file has the condition Ready, so no pod can move")
    if absent := sorted(name for name in populated if not snapshot.namespace(name)):
        gaps.append(
            f"the file has pods of namespaces that it lacks, such as {absent[0]}; they count as unlabelled"
        )
    if not snapshot.stored(kinds.DISRUPTION_BUDGET):
        gaps.append("the file has no PodDisruptionBudget, so the cluster is taken to have none")
    return gaps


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
