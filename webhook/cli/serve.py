"""`podspread serve`: the admission webhook, on a cluster or on a file."""

from datetime import timedelta
from pathlib import Path

import click

from podspread.certs.key_pair import CertificateError
from podspread.certs.keyring import Profile
from podspread.policies.config.schema import Config
from podspread.policies.errors import InputError
from podspread.webhook import logs
from podspread.webhook.admission.cache import StaticCache, WatchedCache
from podspread.webhook.admission.certificates.ca_bundle import CaBundle
from podspread.webhook.admission.certificates.reloader import CertificateReloader
from podspread.webhook.admission.certificates.sources import MountedFiles, SharedSecret, Source
from podspread.webhook.admission.main import run_webhook
from podspread.webhook.cli.options import (
    FILE,
    PORT,
    Duration,
    cluster_options,
    config_options,
    installation_options,
)
from podspread.webhook.cluster.api import connect
from podspread.webhook.installation import METRICS_PORT, Installation

_PEM = click.Path(readable=False, path_type=Path)
_SHORTEST_LIFETIME = 10  # Seconds. Renewal at half of less would leave no time for the handover.


def _lifetime(_context: click.Context, _option: click.Parameter, seconds: float) -> timedelta:
    if seconds < _SHORTEST_LIFETIME:
        raise click.BadParameter(f"it must be at least {_SHORTEST_LIFETIME}s")
    return timedelta(seconds=seconds)


@click.command(context_settings={"show_default": True})
@config_options
@installation_options
@cluster_options
@click.option(
    "--cluster", type=FILE, metavar="FILE", help="Take the nodes from a dump, and use no API server."
)
@click.option("--port", type=PORT, default=10250, metavar="PORT", help="For the webhook, over TLS.")
@click.option(
    "--metrics-port",
    type=PORT,
    metavar="PORT",
    help=f"For metrics and probes, over HTTP.  [default: {METRICS_PORT}; with --cluster, none]",
)
@click.option("--tls-cert", type=_PEM, metavar="FILE", help="Serve this certificate, and follow its changes.")
@click.option("--tls-key", type=_PEM, metavar="FILE", help="Its key.")
@click.option("--tls-ca", type=_PEM, metavar="FILE", help="Its authority, to be written to the caBundle.")
@click.option("--cert-secret", metavar="SECRET", help="For self-managed certificates.  [default: NAME-tls]")
@click.option(
    "--cert-lifetime", type=Duration(), default="2160h", callback=_lifetime, help="If self-managed."
)
@click.option("--ca-lifetime", type=Duration(), default="43800h", callback=_lifetime, help="If self-managed.")
@click.option(
    "--drain",
    type=click.IntRange(0, 3600),
    default=0,
    metavar="SECONDS",
    help="How long to keep answering after SIGTERM.",
)
def serve(
    *,
    config: Config,
    installation: Installation,
    kubeconfig: str | None,
    context: str | None,
    cluster: str | None,
    port: int,
    metrics_port: int | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_ca: Path | None,
    cert_secret: str | None,
    cert_lifetime: timedelta,
    ca_lifetime: timedelta,
    drain: int,
) -> None:
    """Run the admission webhook.

    Without --tls-cert, the replicas make their own certificates and share them through a Secret.
    PODSPREAD_ADDRESS is the address to listen on; unset, all addresses.
    """
    if bool(tls_cert) != bool(tls_key) or (tls_ca and not tls_cert):
        raise click.UsageError("--tls-cert and --tls-key go together, and --tls-ca needs both")
    if tls_cert and cert_secret:
        raise click.UsageError("give --tls-cert or --cert-secret, not both")
    logs.configure()

    if cluster:
        # A pod of the chart need not hold this module in memory.
        from podspread.webhook.cli.input.files import read_snapshot

        if not (tls_cert and tls_key) or tls_ca or kubeconfig or context:
            raise click.UsageError(
                "--cluster uses no API server: it needs --tls-cert and --tls-key, "
                "and takes no --tls-ca, --kubeconfig or --context"
            )
        certificates = CertificateReloader(_mounted(tls_cert, tls_key))
        fixed = StaticCache(read_snapshot(cluster), gates_lifted=config.reconciler.enabled)
        run_webhook(config, fixed, certificates, port=port, metrics_port=metrics_port, drain=drain)

    api = connect(kubeconfig=kubeconfig, context=context)
    bundle = CaBundle(api, installation.webhook_configuration)
    if tls_cert and tls_key:
        source = _mounted(tls_cert, tls_key, tls_ca, bundle)
    else:
        profile = Profile(host=installation.service_host, lifetime=cert_lifetime, ca_lifetime=ca_lifetime)
        secret = cert_secret or installation.cert_secret
        source = SharedSecret(api, bundle, namespace=installation.namespace, name=secret, profile=profile)
    certificates = CertificateReloader(source, bundle=bundle, host=installation.service_host)
    metrics_port = METRICS_PORT if metrics_port is None else metrics_port
    cache = WatchedCache(api, installation)
    run_webhook(config, cache, certificates, port=port, metrics_port=metrics_port, drain=drain)


def _mounted(cert: Path, key: Path, ca: Path | None = None, bundle: CaBundle | None = None) -> Source:
    try:
        return MountedFiles(cert=cert, key=key, ca=ca, bundle=bundle)
    except CertificateError as error:
        raise InputError(str(error)) from None
