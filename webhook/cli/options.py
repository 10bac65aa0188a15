"""The options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from podspread.policies.config.duration import parse_duration
from podspread.policies.config.load import MAX_CONFIG, load_config, load_values
from podspread.policies.config.schema import Config, Policy
from podspread.policies.errors import InputError
from podspread.policies.model import OwnerRef
from podspread.webhook.cli.input.text import STANDARD_INPUT, reading, text_of
from podspread.webhook.installation import Installation

Command = Callable[..., Any]

FILE = click.Path(allow_dash=True, readable=False)  # Whoever opens it says what is wrong with it.
PORT = click.IntRange(0, 65535)

workload_argument = click.argument("workload", required=False, metavar="[[NAMESPACE/]NAME]")
namespace_option = click.option("-n", "--namespace", metavar="NAME", help="Only this namespace's workloads.")
policy_option = click.option("--policy", metavar="NAME", help="Try this policy on pods that have none.")
apply_option = click.option(
    "--apply",
    "files",
    type=FILE,
    metavar="FILE",
    multiple=True,
    help="Lay these manifests over the cluster first, and check only what they add or worsen. A file, a "
    "folder or -; may be repeated. Objects without a namespace get that of -n.",
)
which_installation_option = click.option(
    "--installation",
    metavar="NAMESPACE[/NAME]",
    help="The release to read, if there are several or only its namespace may be read.",
)


class Duration(click.ParamType[float]):
    """Seconds, from `90s` or `1h30m`."""

    name = "duration"

    def convert(self, value: str | float, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value) if isinstance(value, str) else value
        except InputError as error:
            self.fail(str(error), param, ctx)


def config_options(command: Command) -> Command:
    """--config and --values. Passes `config`: with neither, the defaults."""

    @optional_config_options
    @functools.wraps(command)
    def with_defaults(*, config: Config | None, **others: Any) -> Any:
        return command(config=config or load_config(), **others)

    return with_defaults


def optional_config_options(command: Command) -> Command:
    """--config and --values. Passes `config`: with neither, None."""

    @click.option("--config", type=FILE, metavar="FILE", help="A whole configuration.")
    @click.option(
        "--values",
        type=FILE,
        metavar="FILE",
        multiple=True,
        help="A Helm values file, merged over the defaults as Helm would.",
    )
    @functools.wraps(command)
    def with_config(*, config: str | None, values: tuple[str, ...], **others: Any) -> Any:
        if len(values) + (config is not None) > 1:
            raise click.UsageError("give one --config or one --values, not more")
        path = values[0] if values else config
        paths = [path, others.get("cluster"), *others.get("clusters", ()), *others.get("files", ())]
        if paths.count(STANDARD_INPUT) > 1:
            raise click.UsageError("only one file can come from standard input")
        if path is None:
            return command(config=None, **others)
        with reading(path, limit=MAX_CONFIG) as pieces:
            loaded = (load_values if values else load_config)(text_of(pieces))
        return command(config=loaded, **others)

    return with_config


def cluster_options(command: Command) -> Command:
    """Passes `kubeconfig` and `context`, for `connect`."""
    kubeconfig = click.option(
        "--kubeconfig", type=click.Path(readable=False), metavar="FILE", help="As for kubectl."
    )
    context = click.option("--context", metavar="NAME", help="As for kubectl.")
    return kubeconfig(context(command))


def installation_options(command: Command) -> Command:
    """--namespace and --name. Passes `installation`."""
    usual = Installation()

    @click.option("--namespace", default=usual.namespace, show_default=True, help="The release's namespace.")
    @click.option("--name", default=usual.name, show_default=True, help="The release's full name.")
    @functools.wraps(command)
    def with_installation(*, namespace: str, name: str, **others: Any) -> Any:
        return command(installation=Installation(namespace, name), **others)

    return with_installation


def output_option(*forms: str) -> Callable[[Command], Command]:
    """The first form is the default."""
    return click.option("-o", "--output", type=click.Choice(forms), default=forms[0], show_default=True)


def is_named(workload: str | None, owner: OwnerRef) -> bool:
    return workload in (None, owner.name, f"{owner.namespace}/{owner.name}")


def named_policy(name: str, config: Config) -> Policy:
    """The one that --policy names."""
    if name not in config.policies:
        known = ", ".join(config.policies) or "none at all"
        raise InputError(f"--policy: there is no policy {name!r}; the configuration has {known}")
    return config.policies[name]
