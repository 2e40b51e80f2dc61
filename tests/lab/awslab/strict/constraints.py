"""Checks decoded parameters against the model: required members, enums, bounds and patterns."""

import functools
import re
from typing import Any

from awslab.call import Call
from awslab.wire import models
from awslab.wire.params import join
from awslab.wire.problems import refusal

# The models' patterns are Java's. These classes are close enough for names and tags.
_CLASSES = {r"\p{L}": r"\w", r"\p{N}": r"\d", r"\p{Z}": r"\s"}


def check(call: Call) -> None:
    if call.service == "s3control":
        return  # its model's pattern for an ARN does not fit a bucket's, which AWS takes
    if shape := models.operation(call.service, call.action).input_shape:
        _check(models.protocol(call.service), call.params, shape, "")
    if call.service == "ec2":
        _check_filters(call)


def fits(call: Call, member: str, text: str) -> bool:
    """Whether `text` matches the pattern of a member of this call's request."""
    shape = models.operation(call.service, call.action).input_shape.members[member]
    pattern = _pattern(shape.metadata.get("pattern"))
    return not pattern or bool(pattern.fullmatch(text))


def _check(protocol: str, value: Any, shape: models.Shape, path: str) -> None:
    limits = shape.metadata
    size = len(value) if isinstance(value, str | bytes | list | dict) else value
    if "min" in limits and size < limits["min"]:
        raise refusal(protocol, "value", f"{path} is under its minimum of {limits['min']}")
    if "max" in limits and size > limits["max"]:
        raise refusal(protocol, "value", f"{path} is over its maximum of {limits['max']}")
    match shape.type_name:
        case "structure" if not shape.is_document_type:
            for name in shape.required_members:
                if name not in value:
                    raise refusal(protocol, "missing", f"{join(path, name)} is required")
            for name, item in value.items():
                _check(protocol, item, shape.members[name], join(path, name))
        case "list":
            for index, item in enumerate(value):
                _check(protocol, item, shape.member, f"{path}[{index}]")
        case "map":
            for key, item in value.items():
                _check(protocol, key, shape.key, f"A key of {path}")
                _check(protocol, item, shape.value, f"{path}[{key}]")
        case "string":
            if shape.enum and value not in shape.enum:
                raise refusal(protocol, "value", f"{path} cannot be '{value}'")
            if (pattern := _pattern(limits.get("pattern"))) and not pattern.fullmatch(value):
                raise refusal(protocol, "value", f"{path} must match {limits['pattern']}")


@functools.cache
def _pattern(java: str | None) -> re.Pattern[str] | None:
    if java is None:
        return None
    for name, python in _CLASSES.items():
        java = java.replace(name, python)
    try:
        return re.compile(java)
    except re.error:
        return None


def _check_filters(call: Call) -> None:
    for member in ("Filters", "Filter"):
        for each in call.params.get(member, []):
            name, known = each.get("Name", ""), _filter_names(call.action, member)
            by_tag = name.startswith("tag:") or name in ("tag-key", "tag-value")
            if known and name not in known and not by_tag:
                raise refusal("ec2", "value", f"The filter '{name}' is invalid")


@functools.cache
def _filter_names(action: str, member: str) -> frozenset[str]:
    """The model names an action's filters only in its documentation."""
    text = models.operation("ec2", action).input_shape.members[member].documentation
    return frozenset(re.findall(r"<li>\s*<p>\s*<code>([^<]+)</code>", text))
