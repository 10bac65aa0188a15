"""`podspread reconcile`."""

import gc
import signal
import threading

import click

from podspread.policies.config.schema import Config
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook import logs
from podspread.webhook.cli.options import PORT, cluster_options, config_options, installation_options
from podspread.webhook.cli.output.terminal import printable
from podspread.webhook.cluster.api import connect
from podspread.webhook.cluster.watch import check_access
from podspread.webhook.installation import METRICS_PORT, Installation
from podspread.webhook.reconciler.cache import watched_kinds
from podspread.webhook.reconciler.dry_run import preview


@click.command()
@config_options
@installation_options
@cluster_options
@click.option("--once", is_flag=True, help="Look at every workload, finish the moves so started, and exit.")
@click.option("--dry-run", is_flag=True, help="Write nothing, and log what would be done.")
@click.option(
    "--metrics-port",
    type=PORT,
    default=METRICS_PORT,
    show_default=True,
    metavar="PORT",
    help="For metrics and probes, over HTTP. Not used with --once.",
)
def reconcile(
    *,
    config: Config,
    installation: Installation,
    kubeconfig: str | None,
    context: str | None,
    once: bool,
    dry_run: bool,
    metrics_port: int,
) -> None:
    """Run the reconciler.

    `--once --dry-run` needs read access only, and prints a line for each skewed workload.
    PODSPREAD_ADDRESS is the address to listen on; unset, all addresses.
    """
    logs.configure()
    api = connect(kubeconfig=kubeconfig, context=context)
    if once and dry_run:
        gc.disable()  # It would walk the whole cluster again and again, and find next to nothing.
        for line in preview(api, installation, config):
            click.echo(printable(line))
        gc.freeze()  # Even the collection at exit.
        return

    from podspread.webhook.metrics_server import StatusServer
    from podspread.webhook.reconciler.main import Reconciler

    reconciler = Reconciler(api, installation, config, dry_run=dry_run)
    # A handler runs on the main thread, which may at that moment hold the lock that `stop` needs.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=reconciler.stop).start())
    if once:
        check_access(api, watched_kinds(Snapshot(), config))  # A watch would try again for ever.
    else:
        metrics, ready, healthy = reconciler.metrics.render, reconciler.ready, reconciler.healthy
        StatusServer(port=metrics_port, metrics=metrics, ready=ready, healthy=healthy).start()
    reconciler.run(once=once)
