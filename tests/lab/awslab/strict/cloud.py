"""Takes a call through the strict layer to moto."""

import copy

from awslab.backend import Backend
from awslab.call import Call, Json, Response
from awslab.clients import IAM_REGION
from awslab.errors import Violation
from awslab.strict import (
    account,
    auth,
    balancers,
    clusters,
    constraints,
    control_plane,
    ec2,
    fargate,
    faults,
    iam,
    images,
    instances,
    interfaces,
    lag,
    leftovers,
    members,
    nat,
    nodegroups,
    offers,
    paging,
    placement,
    quotas,
    rates,
    scaling_groups,
    services,
    tokens,
    updates,
)
from awslab.strict.config import Strict
from awslab.strict.world import Context, Handler, Layer, World
from awslab.wire import models, replies

# Outermost first. Pages are cut from what lag leaves, and a replayed token is not a new birth.
_LAYERS: list[Layer] = [
    rates.layer,
    faults.layer,
    ec2.dry_run,
    paging.layer,
    tokens.layer,
    lag.layer,
    instances.layer,
    control_plane.layer,
    fargate.layer,
    placement.layer,
    scaling_groups.layer,
    quotas.layer,
    *leftovers.LAYERS,
    *offers.LAYERS,
]
_RULES: dict[str, Handler] = {
    name: handler
    for module in (
        *(account, auth, balancers, clusters, ec2, fargate, iam, images, interfaces),
        *(leftovers, members, nat, nodegroups, offers, placement, quotas, services, tokens),
        updates,
    )
    for name, handler in module.RULES.items()
}


def _handle(context: Context, depth: int = 0) -> Json:
    if depth < len(_LAYERS):
        return _LAYERS[depth](context, lambda inner: _handle(inner, depth + 1))
    rule = _RULES.get(context.call.name)
    return rule(context) if rule else context.forward()


class Cloud:
    """Not thread-safe: the proxy lands one call at a time."""

    def __init__(self, upstream: str, strict: Strict) -> None:
        self._upstream = upstream
        self.world = World(strict)

    def answer(self, call: Call, malformed: Violation | None) -> Response:
        """Raises AwsError to refuse."""
        self.world.timeline.advance()
        caller = auth.authenticate(call, self.world)
        if malformed:
            raise malformed
        constraints.check(call)
        moto = Backend(self._upstream, call.region or IAM_REGION, caller, call.key or "unsigned")
        context = Context(call, copy.deepcopy(call.params), self.world, moto)
        if models.protocol(call.service) == "rest-xml" and call.name not in replies.XML_ROOTS:
            faults.layer(context, services.check_relayed)
            return moto.relay(call.request)
        reply = _handle(context)
        return replies.render(models.operation(call.service, call.action), reply)

    def loses_reply(self, call: Call) -> bool:
        return call.mutating and faults.strikes(self.world, self.world.strict.lost_replies)
