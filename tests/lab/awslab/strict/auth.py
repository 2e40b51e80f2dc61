"""Signatures, recomputed by botocore, and the account and expiry of each access key."""

import hashlib
import re
import time
from datetime import UTC, datetime

import botocore.auth
import botocore.awsrequest
import botocore.credentials

from awslab.call import Call, Json
from awslab.clients import ACCOUNT, IAM_REGION, SECRET, account_of
from awslab.errors import Violation
from awslab.strict import faults
from awslab.strict.world import Context, Rules, Session, World
from awslab.wire import requests

RULES = Rules()

_MAX_SKEW = 15 * 60
_HOMES = {
    "iam": (IAM_REGION, "cn-north-1", "us-gov-west-1"),
    "route53": (IAM_REGION, "cn-northwest-1", "us-gov-west-1"),
}
_HEADER = re.compile(r"AWS4-HMAC-SHA256 Credential=\S+?, ?SignedHeaders=(\S+?), ?Signature=(\w+)")


def authenticate(call: Call, world: World) -> str:
    """Returns the caller's account."""
    if call.action in requests.UNSIGNED_ACTIONS:
        return ACCOUNT
    if not call.key:
        raise Violation("MissingAuthenticationToken", "The request is not signed", 403)
    session = world.sessions.get(call.key)
    problem = _signature_problem(call, session)
    # Terraform's SDK signs for a global service's home only when it chooses the endpoint itself.
    is_terraform = "terraform-provider-aws" in call.request.headers.get("User-Agent", "")
    keeps_homes = world.strict.global_iam and not is_terraform
    if keeps_homes and call.region not in _HOMES.get(call.service, (call.region,)):
        problem = f"Credential should be scoped to a valid region, not '{call.region}'."
    if problem:
        code, status = faults.code_for("signature", call.service)
        raise Violation(code, problem, status)
    if call.key in world.strict.expired_keys or (
        session and session.expires < world.timeline.now()
    ):
        message = "The security token included in the request is expired"
        raise faults.error("expired", call.service, message)
    return session.account if session else account_of(call.key)


@RULES.on("sts:AssumeRole", "sts:AssumeRoleWithWebIdentity")
def _assume_role(context: Context) -> Json:
    reply = context.forward()
    issued = reply["Credentials"]
    context.world.sessions[issued["AccessKeyId"]] = Session(
        secret=issued["SecretAccessKey"],
        token=issued["SessionToken"],
        account=reply["AssumedRoleUser"]["Arn"].split(":")[4],
        expires=context.world.timeline.now() + context.params.get("DurationSeconds", 3600),
    )
    return reply


def _signature_problem(call: Call, session: Session | None) -> str | None:
    request = call.request
    pairs = requests.url_pairs(request)
    query = dict(pairs)
    if header := _HEADER.fullmatch(request.headers.get("Authorization", "")):
        names, signature = header.groups()
    elif "X-Amz-Signature" in query:
        names, signature = query.get("X-Amz-SignedHeaders", ""), query["X-Amz-Signature"]
    else:
        return "The Authorization header is malformed"
    stamp, token = (
        request.headers.get(name, query.get(name, ""))
        for name in ("X-Amz-Date", "X-Amz-Security-Token")
    )
    _, date, region, signing_name = requests.credential(request)
    try:
        signed_at = datetime.strptime(stamp, botocore.auth.SIGV4_TIMESTAMP).replace(tzinfo=UTC)
    except ValueError:
        return f"X-Amz-Date is missing or malformed: '{stamp}'"
    if date != stamp[:8] or abs(signed_at.timestamp() - time.time()) > _MAX_SKEW:
        return f"Signature expired: {stamp} is not within 15 minutes of now, or not on {date}"
    if session and token != session.token:
        return "The security token included in the request is invalid"
    if "host" not in names.split(";"):
        return "The Host header must be signed"

    signed = botocore.awsrequest.AWSRequest(
        request.method,
        f"http://{request.headers['Host']}{request.target.partition('?')[0]}",
        data=request.body,
        params=[pair for pair in pairs if pair[0] != "X-Amz-Signature"],
    )
    signed.context["timestamp"] = stamp
    for name in names.split(";"):
        for value in request.headers.get_all(name, []):
            signed.headers[name] = value
    digest = hashlib.sha256(request.body).hexdigest()
    claimed = signed.headers.get("X-Amz-Content-SHA256", digest)  # botocore would trust it
    if claimed != digest and not (signing_name == "s3" and "UNSIGNED-PAYLOAD" in claimed):
        return "X-Amz-Content-SHA256 is not the hash of the body"
    credentials = botocore.credentials.Credentials(call.key, session.secret if session else SECRET)
    signer_class = botocore.auth.S3SigV4Auth if signing_name == "s3" else botocore.auth.SigV4Auth
    signer = signer_class(credentials, signing_name, region)
    signer.headers_to_sign = lambda _: signed.headers  # the client's choice, not botocore's
    canonical = signer.canonical_request(signed)
    if signer.signature(signer.string_to_sign(signed, canonical), signed) != signature:
        return f"The signature does not match. The canonical request should have been\n{canonical}"
    return None
