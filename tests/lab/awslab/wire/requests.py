"""Names a request and decodes it, in whichever protocol its service speaks."""

import json
import re
import urllib.parse
from typing import Any

from awslab.call import Call, Json, Request
from awslab.errors import Violation, unsupported
from awslab.wire import models, params, rest_xml
from awslab.wire.problems import refusal

Pairs = list[tuple[str, str]]

UNSIGNED_ACTIONS = ("AssumeRoleWithWebIdentity", "AssumeRoleWithSAML")
_READ_ONLY = (
    *("Describe", "List", "Get", "Search", "Lookup", "Simulate", "AssumeRole"),
    *("Head", "BatchGet", "Query", "Scan", "Filter", "Validate"),
)
_SERVICES = {  # botocore's names, where they are not the signing names
    "elasticfilesystem": "efs",
    "servicequotas": "service-quotas",
    "tagging": "resourcegroupstaggingapi",
}
_CREDENTIAL = re.compile(r"([^/ =]+)/(\d{8})/([^/]+)/([\w-]+)/aws4_request")


def url_pairs(request: Request) -> Pairs:
    return urllib.parse.parse_qsl(request.target.partition("?")[2], keep_blank_values=True)


def credential(request: Request) -> tuple[str, str, str, str]:
    """Key, date, region and signing name; all empty if the request has none."""
    text = request.headers.get("Authorization") or dict(url_pairs(request)).get("X-Amz-Credential")
    found = _CREDENTIAL.search(text or "")
    return (found[1], found[2], found[3], found[4]) if found else ("", "", "", "")


def decode(request: Request) -> tuple[Call, Violation | None]:
    """The call, and what is wrong with its action or with its parameters' names and types."""
    key, _, region, signing_name = credential(request)
    pairs = [pair for pair in url_pairs(request) if not pair[0].startswith("X-Amz-")]
    is_form = request.headers.get_content_type() == "application/x-www-form-urlencoded"
    if is_form and signing_name != "s3":
        form = urllib.parse.parse_qsl(request.body.decode(errors="replace"), keep_blank_values=True)
    else:
        form = []
    is_control = signing_name == "s3" and request.target.startswith("/v20180820/")
    service = "s3control" if is_control else _service(signing_name, dict(pairs + form))
    call = Call(service, dict(pairs + form).get("Action", ""), False, request, {}, region, key)
    malformed = None
    try:
        match models.protocol(service):
            case "ec2" | "query":
                _decode_query(call, pairs + form)
            case "json":
                _decode_json(call)
            case "rest-json":
                _decode_rest(call, pairs)
            case "rest-xml":
                rest_xml.decode(call, pairs)
            case other:
                raise unsupported(f"the {other} protocol")
    except Violation as violation:
        malformed = violation
    call.mutating = (
        not call.action.startswith(_READ_ONLY)
        if call.action
        else request.method not in ("GET", "HEAD")
    )
    return call, malformed


def _service(signing_name: str, query: dict[str, str]) -> str:
    if signing_name == "elasticloadbalancing":
        return "elb" if query.get("Version") == "2012-06-01" else "elbv2"
    if signing_name in _SERVICES:
        return _SERVICES[signing_name]
    return signing_name or ("sts" if query.get("Action") in UNSIGNED_ACTIONS else "unsigned")


def _operation(call: Call) -> models.Operation:
    if operation := models.operation(call.service, call.action):
        return operation
    what = call.action or f"{call.request.method} {call.request.target}"
    raise refusal(models.protocol(call.service), "action", f"The action {what} is not valid")


def _decode_query(call: Call, pairs: Pairs) -> None:
    operation = _operation(call)
    protocol, version = operation.metadata["protocol"], operation.metadata["apiVersion"]
    if dict(pairs).get("Version") != version:
        raise refusal(protocol, "missing", f"The request must contain Version={version}")
    rest = [pair for pair in pairs if pair[0] not in ("Action", "Version")]
    call.params = params.from_query(protocol, rest, operation.input_shape)


def _decode_json(call: Call) -> None:
    call.action = call.request.headers.get("X-Amz-Target", "").rpartition(".")[2]
    call.params = _body(call, "json", _operation(call).input_shape)


def _decode_rest(call: Call, pairs: Pairs) -> None:
    labels: dict[str, Any] = {}
    for method, pattern, action in models.routes(call.service):
        found = pattern.fullmatch(call.request.target.partition("?")[0])
        if found and method == call.request.method:
            call.action, labels = action, found.groupdict()
            break
    shape = _operation(call).input_shape
    payload = shape.serialization.get("payload") if shape else None
    if payload and shape.members[payload].type_name == "blob":
        decoded: Json = {payload: call.request.body}
    else:
        decoded = _body(call, "rest-json", shape)
    query: dict[str, list[str]] = {}
    for name, value in pairs:
        query.setdefault(name, []).append(value)
    for name, member in shape.members.items() if shape else ():
        location, key = member.serialization.get("location"), models.wire_name(name, member)
        if location == "uri":
            decoded[name] = urllib.parse.unquote(labels[key])
        elif location == "querystring" and key in query:
            many = member.type_name == "list"
            item = member.member if many else member
            values = [params.from_text("rest-json", text, item, key) for text in query.pop(key)]
            decoded[name] = values if many else values[-1]
    if query:
        raise refusal("rest-json", "unknown", f"The parameter {min(query)} is not recognized")
    call.params = decoded


def _body(call: Call, protocol: str, shape: models.Shape) -> Json:
    try:
        document = json.loads(call.request.body or b"{}")
    except ValueError as error:
        raise Violation("SerializationException", f"The body is not JSON: {error}") from None
    return dict(params.from_json(protocol, document, shape)) if shape else {}
