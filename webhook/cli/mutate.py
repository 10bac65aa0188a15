"""`podspread mutate`: pods as admission would leave them, without a cluster."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import click
import jsonpatch

from podspread import policies
from podspread.policies import kinds, names
from podspread.policies.config.schema import Config, Mode
from podspread.policies.errors import InputError
from podspread.policies.formats.manifests import name_in
from podspread.policies.formats.pod_template import is_workload, pod_of
from podspread.policies.model.decoding.decode import from_dict, read_pod, to_json
from podspread.policies.mutation.admit import Mutation
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cli.input.files import MAX_MANIFESTS, read_manifests, read_snapshot
from podspread.webhook.cli.input.text import STANDARD_INPUT, name_of, reading
from podspread.webhook.cli.options import FILE, config_options, named_policy, output_option
from podspread.webhook.cli.output.terminal import note, show
from podspread.webhook.cli.output.yaml_output import diff_lines, to_yaml


class _Preview(NamedTuple):
    source: str
    original: dict[str, Any]
    pod: dict[str, Any]
    mutation: Mutation


@click.command()
@click.argument("files", metavar="[FILE]...", type=FILE, nargs=-1, default=[STANDARD_INPUT])
@click.option("--policy", metavar="NAME", help="The policy of the pods' namespace.  [default: default]")
@click.option("--cluster", type=FILE, metavar="FILE", help="A dump, for the nodes and their labels.")
@click.option("-n", "--namespace", metavar="NAME", help="For objects that name no namespace.")
@output_option("yaml", "json")
@click.option("--diff", is_flag=True, help="Show only what admission changes. With -o json, as JSON patches.")
@config_options
def mutate(
    *,
    files: tuple[str, ...],
    policy: str | None,
    cluster: str | None,
    namespace: str | None,
    output: str,
    diff: bool,
    config: Config,
) -> None:
    """Preview, for each Pod or workload, the pod as admission would leave it.

    Reads standard input without a file, skips other kinds, and never contacts a cluster.
    """
    if policy and policy != names.NO_POLICY:
        named_policy(policy, config)
    policy = policy or ("default" if "default" in config.policies else None)
    snapshot = read_snapshot(cluster) if cluster else Snapshot()
    previews = [each for path in files for each in _previews(path, config, policy, snapshot, namespace)]
    if not previews:
        raise InputError(
            f"{', '.join(map(name_of, files))}: there is no Pod, and no workload with a pod template"
        )
    if not cluster:
        note("Without --cluster, every topology key is taken to exist on every node.")
    for preview in previews:
        _print_notes(preview, config)
    if diff:
        _show_changes([each for each in previews if each.mutation.patch], output)
    else:
        click.echo(_formatted([each.pod for each in previews], output), nl=False)


def _previews(
    path: str, config: Config, policy: str | None, snapshot: Snapshot, namespace: str | None
) -> Iterator[_Preview]:
    with reading(path, limit=MAX_MANIFESTS) as pieces:
        for obj in read_manifests(pieces):
            if (
                namespace
                and isinstance(metadata := obj.get("metadata"), dict)
                and not metadata.get("namespace")
            ):
                obj = obj | {"metadata": metadata | {"namespace": namespace}}
            if (pod := _checked_pod(obj)) is None:
                continue
            if obj["kind"] == kinds.STATEFUL_SET.name:  # Admission looks up its selector.
                snapshot.put(from_dict(obj))
            try:
                read_pod(to_json(pod))  # Admission reads less, as the API server checks the rest.
                mutation = policies.mutate(pod, config, policy=policy, snapshot=snapshot)
            except InputError as error:
                raise InputError(f"the pod of {_title(obj)}: {error}") from None
            yield _Preview(_title(obj), pod, jsonpatch.apply_patch(pod, mutation.patch), mutation)


def _checked_pod(obj: dict[str, Any]) -> dict[str, Any] | None:
    pod = pod_of(obj)
    if pod is None and not is_workload(obj):
        return None
    if pod is None or not isinstance(spec := pod.get("spec"), dict) or not spec.get("containers"):
        raise InputError(f"{_title(obj)} has no containers; is it cut short, or a patch?")
    return pod


def _title(obj: dict[str, Any]) -> str:
    return f"{obj['kind']} {name_in(obj)}".strip()


def _print_notes(preview: _Preview, config: Config) -> None:
    mutation = preview.mutation
    for warning in mutation.warnings:
        note(f"{preview.source}: {warning.removeprefix('podspread: ')}")
    if mutation.patch or mutation.warnings:
        return
    if not mutation.policy:
        cause = "no policy applies to it"
    elif config.policies[mutation.policy].mode is Mode.OBSERVE:
        cause = f"policy {mutation.policy} only observes"
    elif preview.pod["spec"].get("nodeName"):
        cause = "it names its node"
    else:
        cause = f"policy {mutation.policy} has nothing to add"
    note(f"{preview.source} is unchanged: {cause}.")


def _show_changes(changed: list[_Preview], output: str) -> None:
    if output == "json":
        patches = [{"source": each.source, "patch": each.mutation.patch} for each in changed]
        click.echo(json.dumps(patches, indent=2))
    elif changed:
        show(line for each in changed for line in diff_lines(each.source, each.original, each.pod))


def _formatted(pods: list[dict[str, Any]], output: str) -> str:
    if output == "yaml":
        return to_yaml(*pods)
    whole = pods[0] if len(pods) == 1 else {"apiVersion": "v1", "kind": "List", "items": pods}
    return json.dumps(whole, indent=2) + "\n"
