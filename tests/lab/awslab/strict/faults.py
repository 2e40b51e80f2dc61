"""Throttling and denial, and each protocol's code for the errors that all services share."""

from typing import Literal

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict.world import Context, Handler, World
from awslab.wire import models

Fault = Literal["throttled", "denied", "expired", "signature"]

_CODES: dict[Fault, dict[str, tuple[str, int]]] = {
    "throttled": {
        "ec2": ("RequestLimitExceeded", 503),
        "query": ("Throttling", 400),
        "rest-json": ("TooManyRequestsException", 429),
        "json": ("ThrottlingException", 400),
        "rest-xml": ("SlowDown", 503),
    },
    "denied": {
        "ec2": ("UnauthorizedOperation", 403),
        "query": ("AccessDenied", 403),
        "json": ("AccessDeniedException", 403),
        "rest-xml": ("AccessDenied", 403),
    },
    "expired": {
        "ec2": ("RequestExpired", 400),
        "query": ("ExpiredToken", 403),
        "json": ("ExpiredTokenException", 403),
        "rest-xml": ("ExpiredToken", 400),
    },
    "signature": {
        "ec2": ("AuthFailure", 401),
        "query": ("SignatureDoesNotMatch", 403),
        "json": ("InvalidSignatureException", 403),
        "rest-xml": ("SignatureDoesNotMatch", 403),
    },
}


def code_for(fault: Fault, service: str) -> tuple[str, int]:
    return _CODES[fault].get(models.protocol(service), _CODES[fault]["json"])


def error(fault: Fault, service: str, message: str) -> AwsError:
    code, status = code_for(fault, service)
    return AwsError(code, message, status)


def strikes(world: World, share: float) -> bool:
    # A fault that is off draws nothing, so a seed means the same after any amount of set-up.
    return share > 0 and world.random.random() < share


def layer(context: Context, inner: Handler) -> Json:
    call = context.call
    if strikes(context.world, context.strict.throttle):
        raise error("throttled", call.service, "Rate exceeded")
    # No policy can deny GetCallerIdentity.
    if call.name != "sts:GetCallerIdentity" and any(map(call.matches, context.strict.denied)):
        user = f"arn:aws:iam::{context.moto.account}:user/{call.key}"
        message = f"User: {user} is not authorized to perform: {call.name}"
        raise error("denied", call.service, message)
    return inner(context)
