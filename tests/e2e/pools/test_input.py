"""A bad pool is refused with its place and a remedy, and nothing is stored."""

import json

import pytest

from harness import BUILD
from local.documents import remains, resource
from pools.site import NAME, pool

pytestmark = pytest.mark.parametrize("way", ["folder"])


def eks(**config):
    return resource("env", {"region": "us-west-2", **config}, provider="eks")


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (pool(size=3, max=2), "spec.max: must be at least the size"),
        (pool(size=-1), "spec.size"),
        (pool(maxAge="0s"), "spec.maxAge: must be at least 1s"),
        (pool(claimTTL="1h"), 'did you mean "claimTtl"'),
        (pool(resources=[]), "spec.resources"),
        (pool(name="Small"), "not a valid name"),
        (pool(resource("env", ttl="1h")), "maxAge and claimTtl take its place"),
        (pool(resource("env", protected=True)), "spec.protected"),
        (pool(resource("env", onFailure="keep")), "spec.onFailure"),
        (pool(resource("env", metadata={"namespace": "a"})), "a namespace of its own"),
        (pool(resource("env", dependsOn=["other"])), 'unknown resource "other"'),
        (pool(resource("env"), resource("env")), "duplicate"),
        (pool(resource("env", {"file": {}})), 'did you mean "files"'),
        (pool(eks(clusterName="ci")), "leave it out, or end it in -${self.shortUid}"),
        (pool(eks(clusterName="${self.name}")), "cannot share this name"),
    ],
)
def test_a_mistake_is_refused(site, bivy, document, words):
    file = bivy.write(json.dumps(document, indent=1))
    for command in "validate", "create":
        (error,) = bivy.run(command, "-f", file, expect=2).stderr.splitlines()
        assert error.startswith(f"error: {file}:")
        assert words in error
    assert (bivy.json("pools"), remains(bivy)) == ([], [])


@pytest.mark.parametrize("name", ["ci-${self.shortUid}", "${self.namespace}"])
def test_a_name_that_differs_between_members_is_taken(site, bivy, name):
    bivy.run("validate", "-f", site.write(eks(clusterName=name)))


def test_flags_that_do_not_fit_a_pool_are_refused(site, bivy):
    file = site.write()
    mixed = bivy.write(json.dumps(resource("env")))
    for words, status, advice in [
        (("create", "-f", file, "--ttl", "1h"), 2, "set maxAge and claimTtl"),
        (("create", "-f", file, "-f", mixed), 2, "either pools or resources"),
        (("run", "-f", file, "--", "true"), 125, "run --pool"),
        (("run", "--", "true"), 125, "--file or --pool"),
        (("run", "--pool", NAME, "--", "true"), 125, "no pool"),
        (("destroy", "--pool", NAME), 3, "no pool"),
    ]:
        assert advice in bivy.run(*words, expect=status).stderr
    site.create()
    assert f'did you mean "{NAME}"' in bivy.run("claim", "smal", expect=2).stderr
    for words in ("claim", NAME), ("destroy", "--pool", NAME), ("destroy", "-f", file):
        assert f"there is default/{NAME}" in bivy.run(*words, "-n", "ci", expect=2).stderr
    labels = [f"--label=k{number}=v" for number in range(9)]
    assert "room for 8" in bivy.run("claim", NAME, *labels, expect=2).stderr
    assert site.summary()["ready"] == 1


def test_a_file_must_have_an_absolute_path(site, bivy):
    bivy.env["BIVY_PLUGIN_PATH"] = str(BUILD / "tests" / "plugins")
    bivy.write("", "boot.sh")
    file = site.write(resource("env", {"boot": {"script": "boot.sh"}}, provider="slow"))
    assert "give the absolute path" in bivy.run("create", "-f", file, expect=2).stderr


def test_members_find_the_files_beside_the_manifest_from_any_folder(site, bivy):
    script = '#!/bin/sh\necho "$1" >>"$(dirname "$0")/log"\n'
    bivy.write(script, "tool.sh").chmod(0o755)
    config = {"create": ["./tool.sh", "create"], "destroy": ["./tool.sh", "destroy"]}
    hooks = {"postCreate": [{"name": "a", "command": ["./tool.sh", "hook"]}]}
    file = site.write(resource("env", config, provider="exec", hooks=hooks), size=0)
    bivy.run("create", "-f", file, cwd=bivy.home)
    bivy.run("claim", NAME, cwd="/")
    assert (bivy.folder / "log").read_text().split() == ["create", "hook"]


def test_a_destroyed_pool_leaves_no_variable_in_the_store(site, bivy):
    file = site.write(resource("env", {"files": {"a": "${var.word}"}}))
    bivy.run("create", "-f", file, "--var", "word=open-sesame")
    bivy.run("destroy", "--pool", NAME)
    assert not [each for each in bivy.state.iterdir() if b"open-sesame" in each.read_bytes()]
