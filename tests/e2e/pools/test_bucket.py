"""A bucket commits a pool and its members apart, and its processes share no lock."""

import json
import threading
import zlib

import pytest

from harness import wait_until
from local.documents import remains, resource, write
from pools.site import NAME
from s3lab import DROP

pytestmark = pytest.mark.parametrize("way", ["bucket"])


class MemberWrite:
    """Holds the next write to a member's namespace, which follows a write to the pool."""

    def __init__(self, bivy, bucket):
        self.reached, self.released = threading.Event(), threading.Event()
        self.verdict = None
        self.env = {"AWS_ENDPOINT_URL_S3": bucket.gateway.endpoint}
        bucket.gateway.on_request = self._hold
        self._bivy = bivy

    def _hold(self, request, phase):
        if phase == "before" and request.is_commit and f"/{NAME}-" in request.path:
            self.reached.set()
            self.released.wait(120)
            return self.verdict
        return None

    def catch(self, *words):
        process = self._bivy.spawn(*words, env=self.env)
        wait_until(self.reached.is_set)
        return process


def test_a_claim_that_is_killed_between_its_writes_keeps_its_member(site, bivy, bucket):
    site.create()
    (member,) = site.members()
    held = MemberWrite(bivy, bucket)
    held.catch("claim", NAME, "--request-id", "job-7", "--ttl", "3d").kill()
    held.verdict = DROP
    held.released.set()
    bivy.run("claim", NAME, "--no-wait", expect=1)
    assert site.claim("--request-id", "job-7")["namespace"] == member
    assert "bivy.dev/owner" in site.terms(member)["labels"]


def test_a_filler_that_stalls_until_its_pool_is_gone_makes_nothing(site, bivy, bucket):
    held = MemberWrite(bivy, bucket)
    filler = held.catch("create", "-f", site.write())
    bivy.run("destroy", "--pool", NAME)
    held.released.set()
    assert "creating" not in filler.finish(expect=None).stderr
    assert (remains(bivy), bivy.json("status", "-A")) == ([], [])


def test_a_waiter_on_a_machine_that_vanishes_loses_its_place(site, bivy):
    site.create(max=1)
    held = site.claim()["namespace"]
    elsewhere = {"HOME": str(bivy.folder / "elsewhere"), "BIVY_LEASE": "2s"}
    waiter = bivy.spawn("claim", NAME, env=elsewhere)
    wait_until(lambda: site.summary()["waiting"] == 1)
    waiter.kill()
    bivy.run("destroy", "--all", "-n", held)
    assert site.claim()["namespace"] != held


def test_a_namespace_of_format_1_takes_a_pool(site, bivy, bucket):
    bivy.run("create", "-f", write(bivy, resource("web")))
    key = f"{bucket.prefix}/namespaces/default"
    state = json.loads(zlib.decompress(bucket.minio.read(key))) | {"format": 1}
    del state["pools"]
    bucket.minio.write(key, zlib.compress(json.dumps(state).encode()))
    site.create()
    bivy.run("destroy", "web")
    assert site.claim("--no-wait")["namespace"] in site.members()


def test_another_machine_runs_nothing_of_a_template_unless_it_is_allowed(site, bivy):
    site.create()
    home = bivy.env["HOME"]
    bivy.move()
    claimed = site.claim("-l", "job=7")["namespace"]
    assert "--allow local" in bivy.run("claim", NAME, expect=1).stderr
    assert (site.members(), site.summary()["failures"]) == ({claimed}, 0)
    bivy.run("destroy", "--all", "-n", claimed, env={"HOME": home})
    site.claim("--allow", "local")


def test_a_damaged_member_holds_up_no_other_work(site, bivy, bucket):
    site.create()
    (oldest,) = site.members()
    site.create(size=2)
    (damaged,) = site.members() - {oldest}
    bucket.minio.write(f"{bucket.prefix}/namespaces/{damaged}", b"cut")
    done = bivy.run("run", "--pool", NAME, "--", "sleep", "0.3")
    assert ("is damaged" in done.stderr, site.members()) == (True, {damaged})
    bivy.run("create", "-f", write(bivy, resource("web", ttl="2s")))
    site.keep_until(lambda: site.members() == {damaged})
