"""The error that each protocol gives for a request that does not fit the model."""

from typing import Literal

from awslab.errors import Violation

Problem = Literal["action", "unknown", "missing", "value"]

_CODES: dict[str, dict[Problem, str]] = {
    "ec2": {
        "action": "InvalidAction",
        "unknown": "UnknownParameter",
        "missing": "MissingParameter",
        "value": "InvalidParameterValue",
    },
    "query": {"action": "InvalidAction"},
    "rest-json": {"action": "UnknownOperationException"},
    "json": {"action": "UnknownOperationException"},
}
_OTHERWISE = {
    "query": "ValidationError",
    "rest-json": "InvalidParameterException",
    "rest-xml": "InvalidArgument",
}


def refusal(protocol: str, problem: Problem, message: str) -> Violation:
    code = _CODES.get(protocol, {}).get(problem) or _OTHERWISE.get(protocol, "ValidationException")
    return Violation(code, message)
