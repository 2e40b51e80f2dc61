"""Pages for every listing that has them on AWS."""

import base64
import os

from awslab.call import Json
from awslab.errors import Violation
from awslab.strict import constraints
from awslab.strict.world import Context, Handler
from awslab.wire import models
from awslab.wire.problems import refusal

_NO_LIMIT_WITH_IDS = ("DescribeInstances", "DescribeNetworkInterfaces")
_NARROW_INTERFACE_FILTERS = {
    *("group-id", "mac-address", "private-dns-name", "private-ip-address", "subnet-id", "vpc-id")
}


def layer(context: Context, inner: Handler) -> Json:
    call, params, strict = context.call, context.params, context.strict
    paging = models.paging(call.service, call.action)
    if paging is None:
        return inner(context)
    token, limit = params.pop(paging.input_token, None), params.pop(paging.limit or "", None)
    if call.service == "ec2" and any(name.endswith(("Ids", "Names")) for name in params):
        if limit and call.action in _NO_LIMIT_WITH_IDS:
            raise Violation("InvalidParameterCombination", "MaxResults cannot be used with ids")
        return inner(context)

    # The lab stands for an account with many interfaces, in which AWS refuses this.
    filters = {each.get("Name") for each in params.get("Filters", [])}
    if call.name == "ec2:DescribeNetworkInterfaces" and not (
        limit or filters & _NARROW_INTERFACE_FILTERS
    ):
        raise Violation("OperationNotPermitted", "Use pagination, or a filter that AWS indexes")

    size = int(limit or 0) or (1000 if call.service == "ec2" else 100)
    size = min(size, strict.page_size or size)
    query = (context.moto.account, call.region, call.name, dict(params))
    if token:
        issued_for, rest = context.world.pages.get(token, (None, {}))
        if issued_for != query:
            message = f"{paging.input_token} was not issued for this listing"
            raise refusal(models.protocol(call.service), "value", message)
    else:
        rest = inner(context)
        if strict.page_size and strict.empty_pages:
            size = 0

    # Later pages come from this snapshot, so a delete between two pages makes none skip an item.
    items = rest[paging.items]
    page = rest | {paging.items: items[:size]}
    if len(items) > size or size == 0:
        # With the characters that a careless client forgets to escape.
        token = "+/" + base64.b64encode(os.urandom(16)).decode()
        if not constraints.fits(call, paging.input_token, token):
            token = os.urandom(16).hex()
        context.world.pages[token] = (query, rest | {paging.items: items[size:]})
        page[paging.output_token] = token
        if paging.more:
            page[paging.more] = True
    return page
