"""Describes the public names of whichever podspread is installed, as plain values."""

import inspect

import click
import msgspec
from prometheus_client.parser import text_string_to_metric_families

from podspread import policies
from podspread.policies import names
from podspread.webhook.cli import main

# The members that docs/reference/library.md promises. Add to this when that page grows.
MEMBERS = {
    "CannotPredict": "for_lack_of",
    "Filter": "__init__ kinds placed removed narrow explain",
    "Node": "name labels taints allocatable cordoned ready",
    "NodeSet": "named none labelled allowed_by usable_by where __and__ __or__ __xor__ __sub__ __iter__",
    "Pod": "name namespace uid labels node terminating spec volumes device_claims",
    "Snapshot": "from_objects feasible_nodes nodes node placed_pods pods domain_of get all knows "
    "fork place remove",
}


def library() -> dict:
    found = {name: getattr(policies, name) for name in policies.__all__}
    for owner, members in MEMBERS.items():
        holder = policies.Snapshot.from_objects([]) if owner == "Snapshot" else found[owner]
        found |= {f"{owner}.{member}": getattr(holder, member) for member in members.split()}
    return {
        name: parameters(value) if inspect.isroutine(value) or name == "Kind" else {}
        for name, value in found.items()
    }


def parameters(function) -> dict:
    return {
        each.name: {
            "position": None if each.kind is each.KEYWORD_ONLY else position,
            "default": "required" if each.default is each.empty else repr(each.default),
        }
        for position, each in enumerate(inspect.signature(function).parameters.values())
    }


def commands() -> dict:
    context = click.Context(main)
    return {name: flags(main.get_command(context, name)) for name in main.list_commands(context)}


def flags(command) -> dict:
    return {
        spelling: {
            "default": "required" if each.required else repr(each.to_info_dict()["default"]),
            "takesValue": not getattr(each, "is_flag", False),
            "choices": dict.fromkeys(getattr(each.type, "choices", ()), True),
        }
        for each in command.params
        for spelling in each.opts
    }


def labels_and_annotations() -> dict:
    return {text: True for text in vars(names).values() if str(text).startswith("podspread.dev/")}


def metrics(text: str) -> dict:
    families = (it for it in text_string_to_metric_families(text) if it.name.startswith("podspread_"))
    return {
        family.name: {"type": family.type}
        | ({"labels": sorted({key for it in family.samples for key in it.labels})} if family.samples else {})
        for family in families
        if not family.name.endswith("_created")
    }


def attributes(value):
    """A Config as a caller sees it: by the names of its attributes."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {key: attributes(each) for key, each in value.items()}
    if isinstance(value, tuple | frozenset):
        return [attributes(each) for each in (value if isinstance(value, tuple) else sorted(value))]
    return value
