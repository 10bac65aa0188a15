"""`podspread cleanup`: the chart's post-delete hook, which also works by hand."""

from collections.abc import Iterable
from itertools import chain

import click

from podspread.webhook.cleanup import (
    ReportLine,
    delete_objects,
    delete_reports,
    end_surges,
    find_installation,
    release_pods,
    wait_until_uninstalled,
)
from podspread.webhook.cli.options import cluster_options, installation_options
from podspread.webhook.cli.output.terminal import printable
from podspread.webhook.cluster.api import connect
from podspread.webhook.installation import Installation


@click.command()
@installation_options
@cluster_options
@click.option(
    "--cert-secret",
    "secrets",
    metavar="SECRET",
    multiple=True,
    help="A Secret of certificates to delete, if podspread made it. May be repeated.  [default: NAME-tls]",
)
@click.option("--keep-secret", is_flag=True, help="Neither read nor delete any Secret.")
@click.option(
    "--pods-only",
    is_flag=True,
    help="Only lift gates, put surged pods back and remove deletion costs. The release may stay installed.",
)
@click.option(
    "--surges-only",
    is_flag=True,
    help="Only end the running release's surges, and let none start for five minutes. For before an upgrade.",
)
@click.option(
    "--wait",
    type=click.IntRange(min=0),
    metavar="SECONDS",
    default=60,
    show_default=True,
    help="How long to wait for the release's pods to stop.",
)
def cleanup(
    *,
    installation: Installation,
    kubeconfig: str | None,
    context: str | None,
    secrets: tuple[str, ...],
    keep_secret: bool,
    pods_only: bool,
    surges_only: bool,
    wait: int,
) -> None:
    """Take back what would outlive an uninstall.

    Deletes the objects that podspread made at run time, lifts its scheduling gates, puts surged pods
    back and removes its deletion costs.
    Exits 1 if the cluster refused any of that. With neither --namespace nor --name,
    it finds the release by its reconciler's Lease.
    """
    if secrets and (pods_only or keep_secret):
        raise click.UsageError("--cert-secret goes with neither --pods-only nor --keep-secret")
    if surges_only and (pods_only or secrets):
        raise click.UsageError("--surges-only goes with neither --pods-only nor --cert-secret")
    api = connect(kubeconfig=kubeconfig, context=context)
    if pods_only:
        _report(release_pods(api))
        return
    if not any(map(_was_given, ("namespace", "name"))):
        installation = find_installation(api)
    if surges_only:
        _report(end_surges(api, installation))
        return
    wait_until_uninstalled(api, installation, seconds=wait)
    doomed = () if keep_secret else secrets or [installation.cert_secret]
    objects = delete_objects(api, installation, secrets=doomed)
    _report(chain(objects, release_pods(api), delete_reports(api, installation)))  # Pods may be waiting.


def _was_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is not click.ParameterSource.DEFAULT


def _report(lines: Iterable[ReportLine]) -> None:
    failures = 0
    for line in lines:
        click.echo(printable(line.message), err=line.failed)
        failures += line.failed
    if failures:
        raise click.ClickException(f"{failures} could not be cleaned; remove the cause and run this again")
    click.echo("Nothing is left to take back.")
