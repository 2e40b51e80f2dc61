"""How costs grow with documents, with parts, and with the objects in an account."""

import argparse
import dataclasses
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from awslab import INSTANT, Moto, Proxy, client
from awslab.clients import REGION, aws_variables
from harness import Bivy
from rig.cost import Cost, measure

Json = dict[str, object]
PAGE = 1000
OBJECTS_A_RESOURCE = 25


def resource(name: str, **spec: object) -> Json:
    head = {"apiVersion": "bivy.dev/v1alpha1", "kind": "Resource", "metadata": {"name": name}}
    return {**head, "spec": {"provider": "local", **spec}}


def side_by_side(count: int) -> list[Json]:
    return [resource(f"r{n}") for n in range(count)]


def in_a_chain(count: int) -> list[Json]:
    return [resource(f"r{n}", dependsOn=[f"r{n - 1}"] if n else []) for n in range(count)]


def on_one_base(count: int) -> list[Json]:
    return [resource(f"r{n}", dependsOn=["r0"] if n else []) for n in range(count)]


def parts_of_one(count: int) -> list[Json]:
    return [resource("wide", config={"files": {f"f{n}": "text" for n in range(count)}})]


def create_and_destroy(documents: list[Json]) -> Cost:
    with tempfile.TemporaryDirectory() as folder, Bivy(Path(folder)) as bivy:
        file = bivy.write(json.dumps(documents), "many.json")
        create = measure(bivy.argv("create", "-f", file), bivy.env)
        return create.then(measure(bivy.argv("destroy", "--all"), bivy.env))


def report_growth(shape: Callable[[int], list[Json]], count: int) -> None:
    small, large = (create_and_destroy(shape(size)) for size in (count, 10 * count))
    cells = (f"{a:7.2f} {b:7.2f} {b / a:5.1f}x" for a, b in zip(small, large, strict=True))
    print(f"{shape.__name__.replace('_', ' '):14}", *cells, sep="  ")


def populate(endpoint: str, count: int) -> None:
    """Marked objects, with one role in each resource, since IAM's listings leave tags out."""
    ec2, iam = client("ec2", endpoint), client("iam", endpoint)
    for number in range(count):
        uid = f"{number // OBJECTS_A_RESOURCE:032x}"
        mark = {"uid": uid, "name": "ci/x", "provider": "eks", "part": f"p{number}", "attempt": "1"}
        mark["expires"] = "never"
        tags = [{"Key": f"bivy.dev/{key}", "Value": value} for key, value in mark.items()]
        if number % OBJECTS_A_RESOURCE == 0:
            path = f"/bivy/{REGION}/{uid}/"
            iam.create_role(RoleName=uid, Path=path, AssumeRolePolicyDocument="{}", Tags=tags)
            continue
        ec2.create_launch_template(
            LaunchTemplateName=f"bivy-{uid[:12]}-p{number}",
            LaunchTemplateData={"InstanceType": "m5.large"},
            TagSpecifications=[{"ResourceType": "launch-template", "Tags": tags}],
        )


def report_sweep(count: int) -> None:
    strict = dataclasses.replace(INSTANT, page_size=PAGE, empty_pages=False)
    with Moto() as moto, tempfile.TemporaryDirectory() as folder, Bivy(Path(folder)) as bivy:
        populate(moto.endpoint, count)
        with Proxy(moto.endpoint, strict) as proxy:
            bivy.env |= aws_variables(proxy.endpoint)
            groups = bivy.json("sweep", "--provider", "eks")
    found = sum(len(group["parts"]) for group in groups)
    print(f"\nA sweep finds {found} of {count} objects in {len(proxy.calls)} calls:")
    for name, calls in Counter(call.name for call in proxy.calls).most_common():
        print(f"{calls:6} {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="the smaller of the two sizes")
    parser.add_argument("--objects", type=int, default=5000, help="in the swept account")
    arguments = parser.parse_args()

    print(f"Create and destroy of {arguments.count} and of {10 * arguments.count}\n")
    print(f"{'':14}", *(f"{title:>22}" for title in ("wall s", "CPU s", "peak MB")), sep="  ")
    for shape in side_by_side, in_a_chain, on_one_base, parts_of_one:
        report_growth(shape, arguments.count)
    if arguments.objects:
        report_sweep(arguments.objects)


if __name__ == "__main__":
    main()
