"""What is asked about a whole account: its regions, its tagged objects, and prices."""

import json

from awslab.call import Json
from awslab.errors import Violation
from awslab.strict.world import Context, Rules

RULES = Rules()

_PRICING_REGIONS = ("us-east-1", "eu-central-1", "ap-south-1")
_INSTANCES = {"m5.large": 0.096, "m5.xlarge": 0.192, "t3.medium": 0.0416}
_BALANCERS = {"": 0.025, "-Application": 0.0225, "-Network": 0.0225}
DEARER = 1.25
"""Outside the United States every price is this many times as high."""


def _offers() -> list[tuple[str, Json, float]]:
    """The service, attributes and price of each product. A look-alike comes before the real one."""
    offers: list[tuple[str, Json, float]] = []

    def add(service: str, usage: str, price: float, **attributes: str) -> None:
        offers.append((service, {"usagetype": usage, **attributes}, price))

    add("AmazonEKS", "AmazonEKS-Hours:perCluster", 0.10, operation="CreateOperation")
    add("AmazonEKS", "AmazonEKS-Hours:extendedSupport", 0.50, operation="ExtendedSupport")
    add("AmazonEC2", "NatGateway-Bytes", 0.7, productFamily="NAT Gateway")
    add("AmazonEC2", "NatGateway-Hours", 0.045, productFamily="NAT Gateway")
    add("AmazonVPC", "PublicIPv4:InUseAddress", 0.005, group="VPCPublicIPv4Address")
    for kind, price in {"gp2": 0.10, "gp3": 0.08}.items():
        storage = {"productFamily": "Storage", "volumeApiName": kind}
        add("AmazonEC2", f"EBS:VolumeUsage.{kind}", price, **storage)
    for family, price in _BALANCERS.items():
        add("AWSELB", "TS-LoadBalancerUsage", 0.005, productFamily=f"Load Balancer{family}")
        add("AWSELB", "LoadBalancerUsage", price, productFamily=f"Load Balancer{family}")
    for kind, price in _INSTANCES.items():
        usual = {"tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used"}
        for system, factor in (("Windows", 2), ("Linux", 0), ("Linux", 1)):
            attributes = {"instanceType": kind, "operatingSystem": system, **usual}
            add("AmazonEC2", f"BoxUsage:{kind}", price * factor, **attributes)
    return offers


@RULES.on("pricing:GetProducts")
def _get_products(context: Context) -> Json:
    """moto has no prices. These are the lab's own, in the form that AWS documents."""
    if context.call.region not in _PRICING_REGIONS:
        raise Violation("UnknownEndpoint", f"{context.call.region} has no Price List API")
    wanted = {each["Field"]: each["Value"] for each in context.params["Filters"]}
    region = wanted["regionCode"]
    documents = []
    for service, own, price in _offers():
        attributes = own | {"regionCode": region, "locationType": "AWS Region"}
        if service != context.params["ServiceCode"] or not wanted.items() <= attributes.items():
            continue
        if region != "us-east-1":
            attributes["usagetype"] = f"{region[:2].upper()}X{region[-1]}-{own['usagetype']}"
        dollars = price * (1 if region.startswith("us-") else DEARER)
        term = {"priceDimensions": {"a.b.c": {"pricePerUnit": {"USD": f"{dollars:.10f}"}}}}
        document = {"product": {"attributes": attributes}, "terms": {"OnDemand": {"a.b": term}}}
        documents.append(json.dumps(document))
    return {"FormatVersion": "aws_v1", "PriceList": documents}


@RULES.on("ec2:DescribeRegions")
def _describe_regions(context: Context) -> Json:
    """moto lists the regions of other partitions too, and those that need an opt-in."""
    names = context.strict.regions
    return {
        "Regions": [{"RegionName": each, "OptInStatus": "opt-in-not-required"} for each in names]
    }


def _eks_objects(context: Context) -> list[tuple[str, dict[str, str]]]:
    def eks(action: str, **params: str) -> Json:
        return context.moto.call("eks", action, **params)

    objects = []
    for name in eks("ListClusters")["clusters"]:
        cluster = eks("DescribeCluster", name=name)["cluster"]
        objects.append((cluster["arn"], cluster.get("tags", {})))
        for each in eks("ListNodegroups", clusterName=name)["nodegroups"]:
            group = eks("DescribeNodegroup", clusterName=name, nodegroupName=each)["nodegroup"]
            objects.append((group["nodegroupArn"], group.get("tags", {})))
    return objects


@RULES.on("resourcegroupstaggingapi:GetResources")
def _get_resources(context: Context) -> Json:
    """moto leaves out EKS, has a type of its own for classic balancers, and shows every bucket in
    every region."""
    types = context.params.get("ResourceTypeFilters", [])
    if "elasticloadbalancing:loadbalancer" in types:
        return context.forward(ResourceTypeFilters=[*types, "elb:loadbalancer"])

    def passes(tags: dict[str, str]) -> bool:
        return bool(tags) and all(
            each["Key"] in tags and tags[each["Key"]] in each.get("Values", tags.values())
            for each in context.params.get("TagFilters", [])
        )

    def is_here(mapping: Json) -> bool:
        bucket = mapping["ResourceARN"].partition(":s3:::")[2]
        if not bucket:
            return True
        here = context.moto.call("s3", "ListBuckets", BucketRegion=context.call.region)
        return any(each["Name"] == bucket for each in here.get("Buckets", []))

    listed = list(filter(is_here, context.forward()["ResourceTagMappingList"]))
    for arn, tags in [] if types else _eks_objects(context):
        if passes(tags):
            pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
            listed.append({"ResourceARN": arn, "Tags": pairs})
    return {"ResourceTagMappingList": listed}
