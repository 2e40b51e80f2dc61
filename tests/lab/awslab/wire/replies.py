"""Replies and errors, to and from each service's wire format."""

import base64
import json
import uuid
from datetime import UTC
from typing import Any
from xml.sax.saxutils import escape

import botocore.awsrequest
import botocore.parsers

from awslab.call import Json, Response
from awslab.errors import AwsError
from awslab.wire import models
from awslab.wire.models import Operation, Shape, wire_name

XML_ROOTS = {
    "s3:ListBuckets": "ListAllMyBucketsResult",
    "route53:ListHostedZones": "ListHostedZonesResponse",
}
"""The REST-XML replies that can be rendered. The others are passed on as moto wrote them."""


def parse(operation: Operation, response: Response) -> Json:
    reply = _parse(operation.metadata["protocol"], response, operation.output_shape)
    reply.pop("ResponseMetadata", None)
    return reply


def parse_error(service: str, response: Response) -> AwsError | None:
    """None if it carries no error code, as with an HTML page."""
    try:
        error = _parse(models.protocol(service), response, None).get("Error", {})
    except botocore.parsers.ResponseParserError:
        return None
    code = error.get("Code")
    if not code or code.isdigit():
        return None
    return AwsError(code, error.get("Message") or "", response.status)


def render(operation: Operation, reply: Json) -> Response:
    protocol, shape, action = operation.metadata["protocol"], operation.output_shape, operation.name
    request_id = str(uuid.uuid4())
    if protocol.endswith("json"):
        body = json.dumps(_json(reply, shape) if shape else {})
        return _response(operation.service_model.service_name, 200, request_id, body)
    body = _xml(reply, shape) if shape else ""
    if protocol == "rest-xml":
        body = _tag(XML_ROOTS[f"{operation.service_model.service_name}:{action}"], body)
        return _response(operation.service_model.service_name, 200, request_id, body)
    if protocol == "ec2":
        body = _tag("requestId", request_id) + (body or _tag("return", "true"))
        namespace = f"http://ec2.amazonaws.com/doc/{operation.metadata['apiVersion']}/"
    else:
        body = _tag(f"{action}Result", body) if shape else ""
        body += _tag("ResponseMetadata", _tag("RequestId", request_id))
        namespace = operation.metadata["xmlNamespace"]
    body = f'<{action}Response xmlns="{namespace}">{body}</{action}Response>'
    return _response(operation.service_model.service_name, 200, request_id, body)


def render_error(service: str, error: AwsError) -> Response:
    protocol, request_id = models.protocol(service), str(uuid.uuid4())
    detail = _tag("Code", escape(error.code)) + _tag("Message", escape(error.message))
    if protocol == "ec2":
        errors = _tag("Errors", _tag("Error", detail))
        body = _tag("Response", errors + _tag("RequestID", request_id))
    elif service == "s3":
        body = _tag("Error", detail + _tag("RequestId", request_id))
    elif protocol == "json":
        body = json.dumps({"__type": error.code, "message": error.message})
    elif protocol == "rest-json":
        body = json.dumps({"message": error.message})  # the code is only in the header
    else:
        detail = _tag("Type", "Sender" if error.status < 500 else "Receiver") + detail
        body = _tag("ErrorResponse", _tag("Error", detail) + _tag("RequestId", request_id))
    response = _response(service, error.status, request_id, body)
    if protocol == "rest-json":
        response.headers["x-amzn-ErrorType"] = error.code
    return response


def _parse(protocol: str, response: Response, shape: Shape) -> Json:
    headers = botocore.awsrequest.HeadersDict(response.headers)
    raw = {"status_code": response.status, "headers": headers, "body": response.body}
    return dict(botocore.parsers.create_parser(protocol).parse(raw, shape))


def _response(service: str, status: int, request_id: str, body: str) -> Response:
    match models.protocol(service):
        case "json":
            kind = f"application/x-amz-json-{models.service(service).metadata['jsonVersion']}"
        case "rest-json":
            kind = "application/json"
        case "ec2":
            kind, body = "text/xml;charset=UTF-8", f'<?xml version="1.0" encoding="UTF-8"?>\n{body}'
        case _:
            kind = "text/xml"
    return Response(status, {"Content-Type": kind, "x-amzn-RequestId": request_id}, body.encode())


def _members(value: Json, shape: Shape) -> list[tuple[str, Any, Shape]]:
    return [
        (wire_name(name, member), value[name], member)
        for name, member in shape.members.items()
        if value.get(name) is not None
    ]


def _tag(name: str, content: str) -> str:
    return f"<{name}>{content}</{name}>"


def _xml(value: Any, shape: Shape) -> str:
    match shape.type_name:
        case "structure":
            return "".join(_tag(name, _xml(v, s)) for name, v, s in _members(value, shape))
        case "list":
            name = wire_name("member", shape.member)
            return "".join(_tag(name, _xml(item, shape.member)) for item in value)
        case "map":
            return "".join(
                _tag("entry", _tag("key", escape(key)) + _tag("value", _xml(item, shape.value)))
                for key, item in value.items()
            )
        case "boolean":
            return "true" if value else "false"
        case "timestamp":
            return f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"
        case "blob":
            return base64.b64encode(value).decode()
    return escape(str(value))


def _json(value: Any, shape: Shape) -> Any:
    match shape.type_name:
        case "structure" if not shape.is_document_type:
            return {name: _json(v, s) for name, v, s in _members(value, shape)}
        case "list":
            return [_json(item, shape.member) for item in value]
        case "map":
            return {key: _json(item, shape.value) for key, item in value.items()}
        case "timestamp":
            return value.timestamp()
        case "blob":
            return base64.b64encode(value).decode()
    return value
