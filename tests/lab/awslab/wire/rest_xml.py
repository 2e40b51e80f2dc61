"""Names and decodes the REST-XML requests of S3, S3 Control and Route 53."""

import urllib.parse

import botocore.awsrequest
import botocore.parsers

from awslab.call import Call, Json
from awslab.errors import Violation
from awslab.wire import models, params
from awslab.wire.problems import refusal

_REPLACED = (  # by actions that have the same route
    *("GetBucketLifecycle", "PutBucketLifecycle", "GetBucketNotification"),
    *("PutBucketNotification", "ListDirectoryBuckets"),
)


def decode(call: Call, pairs: list[tuple[str, str]]) -> None:
    """Sets the call's action and parameters. Unknown elements of a body are not noticed."""
    request = call.request
    query = {name: value for name, value in pairs if name != "x-id"}  # Go's SDK adds this one
    call.action, labels = _route(call, query)
    operation = models.operation(call.service, call.action)
    shape = operation.input_shape
    decoded = _headers_and_body(call, shape) if shape else {}
    for name in _fixed_query(operation):
        query.pop(name)
    for name, member in shape.members.items() if shape else ():
        location, key = member.serialization.get("location"), models.wire_name(name, member)
        if location == "uri":
            decoded[name] = urllib.parse.unquote(labels[key])
        elif location == "querystring" and key in query:
            query.pop(key)
            many = member.type_name == "list"
            item = member.member if many else member
            values = [params.from_text("rest-xml", v, item, key) for k, v in pairs if k == key]
            decoded[name] = values if many else values[-1]
    if query:
        message = f"{request.method} {call.action} has no parameter {min(query)}"
        raise refusal("rest-xml", "unknown", message)
    call.params = decoded


def _fixed_query(operation: models.Operation) -> list[str]:
    """The parameters that are part of an action's route, such as `tagging`."""
    query = operation.http["requestUri"].partition("?")[2]
    return [name for name, _ in urllib.parse.parse_qsl(query, keep_blank_values=True)]


def _route(call: Call, query: dict[str, str]) -> tuple[str, dict[str, str]]:
    """Many actions share a path. The one that requires most of what the request has is meant."""
    request = call.request
    best: tuple[int, str, dict[str, str]] | None = None
    for method, pattern, action in models.routes(call.service):
        found = method == request.method and pattern.fullmatch(request.target.partition("?")[0])
        if not found or action in _REPLACED:
            continue
        operation = models.operation(call.service, action)
        present = [name in query for name in _fixed_query(operation)]
        shape = operation.input_shape
        for name in shape.required_members if shape else ():
            member = shape.members[name]
            location, key = member.serialization.get("location"), models.wire_name(name, member)
            if location in ("querystring", "header"):
                present.append(key in (query if location == "querystring" else request.headers))
        if all(present) and (best is None or len(present) > best[0]):
            best = len(present), action, found.groupdict()
    if best is None:
        raise refusal("rest-xml", "action", f"No action is {request.method} {request.target}")
    return best[1], best[2]


def _headers_and_body(call: Call, shape: models.Shape) -> Json:
    """A request has the form of a reply, so botocore's parser of replies can read it."""
    request = call.request
    headers = botocore.awsrequest.HeadersDict(dict(request.headers.items()))
    raw = {"status_code": 200, "headers": headers, "body": request.body}
    try:
        decoded = dict(botocore.parsers.create_parser("rest-xml").parse(raw, shape))
    except botocore.parsers.ResponseParserError as error:
        raise Violation("MalformedXML", str(error)) from None
    del decoded["ResponseMetadata"]
    if not request.body:
        decoded.pop(shape.serialization.get("payload"), None)
    return decoded
