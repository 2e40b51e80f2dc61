"""The controller lets nothing live for ever by accident, and destroys nothing that is wanted."""

import time

from harness import timestamp
from kube.tenant import ABANDON, until

EXPIRES = "bivy.dev/expires"
HOLD = "bivy.dev/hold"


def marked(tenant, name):
    (instance,) = tenant.items(name)
    return instance.tags[EXPIRES]


def test_a_new_resource_lives_a_day_and_an_edit_never_applies_the_default(tenant):
    tenant.add("usual", ttl=None)
    tenant.add("endless", ttl="never")
    tenant.wait_ready("usual", "endless")
    expires = marked(tenant, "usual")
    assert round((timestamp(expires) - timestamp(tenant.status("usual")["startedAt"])) / 3600) == 24
    assert "ttl" not in tenant.api.get("Resource", "usual")["spec"]
    assert marked(tenant, "endless") == "never"
    assert tenant.items("usual").pop().tags["bivy.dev/owner"].startswith("namespace/")

    tenant.edit("usual", timeout="1h")
    tenant.edit("endless", ttl=None)
    tenant.wait_ready("usual", "endless")
    assert (marked(tenant, "usual"), marked(tenant, "endless")) == (expires, "never")
    tenant.edit("usual", ttl="never")
    until(lambda: marked(tenant, "usual") == "never")
    tenant.delete("usual", "endless")
    tenant.assert_nothing_left()


def test_an_abandon_from_before_the_deletion_does_not_count(tenant):
    tenant.add("a")
    tenant.annotate("a", ABANDON, "true")
    tenant.wait_ready("a")
    tenant.delete("a")
    tenant.assert_nothing_left()
    assert tenant.events("a", "AbandonIgnored")


def test_a_finalizer_does_not_outlast_the_expiry(tenant):
    tenant.add("a")
    tenant.wait_ready("a")
    finalizers = [*tenant.finalizers("a"), "example.com/logs"]
    tenant.api.patch("Resource", "a", {"metadata": {"finalizers": finalizers}})
    age = time.time() - timestamp(tenant.status("a")["startedAt"])
    tenant.edit("a", ttl=f"{round(age) + 8}s")
    tenant.delete("a")

    tenant.wait_phase("a", "Destroyed")
    assert tenant.account.inventory() == set()
    assert any("finalizers example.com/logs" in each for each in tenant.events("a", "Notice"))
    tenant.api.patch("Resource", "a", {"metadata": {"finalizers": None}})


def test_a_hold_on_the_marks_stops_an_expiry(tenant):
    tenant.add("a")
    tenant.wait_ready("a")
    (instance,) = tenant.items("a")
    ec2 = tenant.account.client("ec2")

    def hold_after_the_rewrite(call, phase):
        if phase == "after" and call.matches("CreateTags") and call.key == tenant.key("a"):
            ec2.create_tags(Resources=[instance.id], Tags=[{"Key": HOLD, "Value": "true"}])

    tenant.proxy.on_call = hold_after_the_rewrite
    tenant.expire_soon("a")

    until(
        lambda: (
            tenant.proxy.find("Terminate*") or "not destroyed" in str(tenant.events("a", "Notice"))
        )
    )
    assert not tenant.proxy.find("Terminate*")
    tenant.wait_ready("a")
    assert HOLD in tenant.items("a")[0].tags
    tenant.delete("a")
    tenant.assert_nothing_left()
