"""`podspread status`."""

import sys

import click

from podspread.webhook.cli.options import Duration, cluster_options, output_option, which_installation_option
from podspread.webhook.cli.output.json_output import show_json
from podspread.webhook.cli.output.terminal import Progress
from podspread.webhook.cluster.api import connect
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.cluster.release.find_release import Hidden, find_installed
from podspread.webhook.runtime import Runtime
from podspread.webhook.status.choice import Choice
from podspread.webhook.status.report import status_of


@click.command()
@click.argument("name", required=False, metavar="[[NAMESPACE/]NAME]")
@click.option("-n", "--namespace", metavar="NAME", help="Only this namespace's moves.")
@click.option("--since", type=Duration(), help="Only the moves that ended within this time, such as 12h.")
@output_option("table", "json")
@click.option("--all", "everything", is_flag=True, help="Draw every move, not only the last ten.")
@which_installation_option
@cluster_options
def status(
    *,
    name: str | None,
    namespace: str | None,
    since: float | None,
    output: str,
    everything: bool,
    installation: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Show whether podspread is healthy, what it is moving, and what it has moved.

    Name a workload or a pod, even one that is gone, to see why it moved.

    Changes nothing. Exits 0 if the installation is healthy, 1 if it is not or a check could not be made,
    and 2 if there is none.
    """
    choice = Choice.parse(name, namespace)
    with Progress() as progress:
        progress.show("Checking")
        api = connect(kubeconfig=kubeconfig, context=context)
        try:
            installed = find_installed(api, which=installation)
        except Hidden as error:
            raise ClusterError(f"{error}; name the release's namespace with --installation") from None
        if not installed:
            raise ClusterError("podspread is not installed in this cluster")
        result = status_of(api, installed, Runtime(), choice=choice, since=since)
    if output == "json":
        show_json(result)
    else:
        from podspread.webhook.cli.output.layout import draw
        from podspread.webhook.cli.output.status_table import status_table

        draw(status_table(result, choice=choice, since=since, everything=everything))
    sys.exit(1 if result["problems"] else 0)
