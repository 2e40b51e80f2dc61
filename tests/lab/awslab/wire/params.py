"""Turns the parameters on the wire into boto3's form, refusing names and types the model lacks."""

import base64
import re
from collections.abc import Callable, Iterable
from typing import Any

import botocore.utils

from awslab.call import Json
from awslab.wire.models import Shape, wire_name
from awslab.wire.problems import refusal

_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "structure": (dict,),
    "map": (dict,),
    "list": (list,),
    "string": (str,),
    "blob": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "long": (int,),
    "float": (int, float),
    "double": (int, float),
    "timestamp": (int, float, str),
}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "string": str,
    "blob": lambda text: base64.b64decode(text, validate=True),
    "boolean": lambda text: {"true": True, "false": False}[text.lower()],
    "integer": int,
    "long": int,
    "float": float,
    "double": float,
    "timestamp": botocore.utils.parse_timestamp,
}


def from_text(protocol: str, text: Any, shape: Shape, path: str) -> Any:
    try:
        return _FROM_TEXT[shape.type_name](text)
    except (KeyError, ValueError):
        raise refusal(protocol, "value", f"{path} must be a {shape.type_name}: {text!r}") from None


def from_json(protocol: str, value: Any, shape: Shape, path: str = "") -> Any:
    kind = shape.type_name
    if getattr(shape, "is_document_type", False):
        return value
    if type(value) not in _JSON_TYPES[kind]:
        raise refusal(protocol, "value", f"{path or 'The body'} must be a {kind}: {value!r}")
    if kind == "list":
        return [from_json(protocol, v, shape.member, f"{path}[{i}]") for i, v in enumerate(value)]
    if kind == "map":
        return {k: from_json(protocol, v, shape.value, f"{path}[{k}]") for k, v in value.items()}
    if kind != "structure":
        return from_text(protocol, value, shape, path) if kind in ("blob", "timestamp") else value
    names = {
        wire_name(name, member): name
        for name, member in shape.members.items()
        if "location" not in member.serialization
    }
    result = {}
    for key, item in value.items():
        where = join(path, key)
        if key not in names:
            raise refusal(protocol, "unknown", f"The parameter {where} is not recognized")
        if item is not None:
            result[names[key]] = from_json(protocol, item, shape.members[names[key]], where)
    return result


def from_query(protocol: str, pairs: Iterable[tuple[str, str]], shape: Shape) -> Json:
    """Decodes the dotted names of the Query protocol, or of EC2's dialect of it."""
    tree: Json = {}
    for key, value in pairs:
        *parents, leaf = key.split(".")
        node = tree
        for parent in parents:
            if isinstance(node, dict):
                node = node.setdefault(parent, {})
        if not isinstance(node, dict) or leaf in node:
            raise refusal(protocol, "value", f"The parameter {key} is given twice")
        node[leaf] = value
    return dict(_from_tree(protocol, tree, shape, ""))


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _query_name(protocol: str, name: str, member: Shape) -> str:
    name = wire_name(name, member)
    if protocol != "ec2":
        return name
    return str(member.serialization.get("queryName", name[0].upper() + name[1:]))


def _from_tree(protocol: str, node: Any, shape: Shape, path: str) -> Any:
    kind = shape.type_name if shape else "structure"
    if kind == "list" and node == "" and protocol == "query":
        return []
    if isinstance(node, dict) != (kind in ("structure", "list", "map")):
        raise refusal(protocol, "value", f"{path} must be a {kind}")
    if kind == "list":
        items = _numbered(protocol, node, shape, wire_name("member", shape.member), path)
        return [_from_tree(protocol, item, shape.member, where) for where, item in items]
    if kind == "map":
        key, value = wire_name("key", shape.key), wire_name("value", shape.value)
        entries = _numbered(protocol, node, shape, "entry", path)
        if not all(isinstance(e, dict) and set(e) == {key, value} for _, e in entries):
            raise refusal(protocol, "value", f"Each entry of {path} needs {key} and {value}")
        return {e[key]: _from_tree(protocol, e[value], shape.value, at) for at, e in entries}
    if kind != "structure":
        return from_text(protocol, node, shape, path)
    members = shape.members if shape else {}
    names = {_query_name(protocol, name, member): name for name, member in members.items()}
    if unknown := [join(path, key) for key in node if key not in names]:
        raise refusal(protocol, "unknown", f"The parameter {unknown[0]} is not recognized")
    return {
        names[key]: _from_tree(protocol, item, members[names[key]], join(path, key))
        for key, item in node.items()
    }


def _numbered(
    protocol: str, node: Json, shape: Shape, wrapper: str, path: str
) -> list[tuple[str, Any]]:
    if protocol == "query" and not shape.serialization.get("flattened"):
        if set(node) != {wrapper} or not isinstance(node[wrapper], dict):
            raise refusal(protocol, "unknown", f"{path} must be written {path}.{wrapper}.N")
        node, path = node[wrapper], join(path, wrapper)
    if not all(re.fullmatch("[1-9][0-9]*", index) for index in node):
        raise refusal(protocol, "unknown", f"{path} must be numbered from 1")
    return [(join(path, index), node[index]) for index in sorted(node, key=int)]
