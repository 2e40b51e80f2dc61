"""`list` and `destroy --uid` on this machine. aws/test_list.py has regions and costs."""

import os

import pytest

from harness import clock_ahead
from local.documents import SLEEPER, elsewhere, remains, resource, write


def create(bivy, name, *flags, **env):
    manifest = write(bivy, resource(name, {"processes": [SLEEPER]}))
    return bivy.json("create", "-f", manifest, *flags, env=elsewhere(bivy) | env)[0]["metadata"][
        "uid"
    ]


def names(bivy, *flags, **options):
    return sorted(each["name"] for each in bivy.json("list", *flags, **options))


def test_a_list_has_the_documented_fields(bivy):
    uid = create(bivy, "env", "-l", "job=7", BIVY_OWNER="nightly")
    (listed,) = bivy.json("list")
    assert listed | {"createdAt": "", "expires": ""} == {
        "uid": uid,
        "name": "default/env",
        "provider": "local",
        "region": None,
        "owner": "nightly",
        "createdAt": "",
        "expires": "",
        "costPerHour": None,
        "labels": {"job": "7"},
    }
    _, row, total = (line.split() for line in bivy.run("ls").stdout.splitlines())
    assert row[:5] + row[6:] == [
        uid[:12],
        "default/env",
        "local",
        "nightly",
        "-",
        "in",
        "1d",
        "no",
        "price",
    ]
    assert total == ["total", "1", "resource", "no", "price"]
    assert not bivy.state.exists()


@pytest.mark.uses_faketime
def test_the_filters(bivy):
    create(
        bivy, "old", "-n", "a", "--ttl=9d", BIVY_OWNER="José\n<x>", **clock_ahead(-3 * 24 * 3600)
    )
    create(bivy, "new", "-l", "job=7", BIVY_OWNER="release")
    assert [each["owner"] for each in bivy.json("list")] == ["Jos___x_", "release"]
    assert names(bivy, "--older-than", "2d") == names(bivy, "-n", "a") == ["a/old"]
    assert names(bivy, "--owner", "José\n<x>") == ["a/old"]
    assert names(bivy, "--newer-than", "1d") == names(bivy, "-l", "job=7") == ["default/new"]
    assert names(bivy, "--owner", "release", "--older-than", "1d") == []


def test_a_broken_plugin_is_a_gap_and_hides_no_other(bivy):
    create(bivy, "env")
    bivy.write("not a library", "plugins/acme.so")
    done = bivy.run("list", "--plugin-dir", "plugins", expect=3)
    assert "default/env" in done.stdout
    assert "cannot look for acme" in done.stderr


def test_destroy_by_uid_takes_one_and_respects_a_hold(bivy):
    held, other = create(bivy, "held"), create(bivy, "other")
    bivy.run("protect", "held", env=elsewhere(bivy))
    assert "--force" in bivy.run("destroy", "--uid", held[:12], expect=2).stderr
    assert names(bivy) == ["default/held", "default/other"]
    bivy.run("destroy", "--uid", held[:12], "--force")
    assert names(bivy) == ["default/other"]
    bivy.run("destroy", "--uid", other)
    assert remains(bivy) == []

    assert "found nothing" in bivy.run("destroy", "--uid", other, expect=3).stderr
    bivy.run("destroy", "--uid", other, "--ignore-not-found")


def test_destroy_by_uid_runs_the_hooks_of_what_the_store_has(bivy):
    hooks = {"preDestroy": [{"name": "note", "command": ["touch", "ran"]}]}
    (made,) = bivy.json("create", "-f", write(bivy, resource("env", hooks=hooks)), "-n", "a")
    bivy.run("destroy", "--uid", made["metadata"]["uid"][:6])
    assert (bivy.folder / "ran").exists()
    assert remains(bivy) == []


def test_a_start_that_fits_two_uids_removes_neither(bivy):
    uid = create(bivy, "env")
    twin = uid[:6] + "f" * 26
    mark = bivy.root / f"{uid[:12]}.mark"
    mark.with_name(f"{twin[:12]}.mark").symlink_to(os.readlink(mark).replace(uid, twin))
    before = remains(bivy)
    assert "2 uids start with" in bivy.run("destroy", "--uid", uid[:6], expect=2).stderr
    assert remains(bivy) == before


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["destroy", "--uid", "abc"], "six hex digits"),
        (["destroy", "--uid", "cluster"], "six hex digits"),
        (["destroy", "env", "--uid", "abcdef"], "in one way"),
        (["destroy", "env", "--force"], "--uid"),
        (["list", "--all-regions", "--scope", "region=x"], "not both"),
        (["list", "--scope", "regoin=x"], 'did you mean "region"'),
        (["list", "--provider", "esk"], 'did you mean "eks"'),
        (["list", "-o", "svg"], "only timeline"),
    ],
)
def test_bad_usage(bivy, words, complaint):
    assert complaint in bivy.run(*words, expect=2).stderr
