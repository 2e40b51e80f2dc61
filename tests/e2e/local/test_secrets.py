"""Secrets stay out of what bivy prints, and leave the store with their resource."""

import contextlib
import sqlite3

import pytest

from harness import BUILD
from local.documents import resource, write

SECRET = "hunter2-" + "k" * 24
VARIABLE = "value-of-a-variable"


@pytest.fixture
def manifest(bivy):
    bivy.env |= {
        "BIVY_PLUGIN_PATH": str(BUILD / "tests" / "plugins"),
        "BIVY_SLOW_CLOUD": str(bivy.folder / "cloud"),
    }
    config = {"password": SECRET, "note": "${var.note}", "parts": 30}
    return write(bivy, resource("env", config, provider="slow"))


def stored(bivy):
    return b"".join(file.read_bytes() for file in bivy.state.iterdir()).decode("latin-1")


@pytest.mark.parametrize("ending", ["destroy", "release"])
def test_a_tombstone_has_no_secret_in_any_file(bivy, manifest, ending):
    bivy.run("create", "-f", manifest, "--var", f"note={VARIABLE}")
    assert SECRET in stored(bivy)
    # While another process has the store open, its log is not removed.
    with contextlib.closing(sqlite3.connect(bivy.state / "bivy.db")) as other:
        other.execute("SELECT count(*) FROM resources").fetchall()
        bivy.run("extend", "env", "--ttl", "1h")
        bivy.run(ending, "env")
        assert (bivy.state / "bivy.db-wal").exists()
        assert SECRET not in stored(bivy)
        assert VARIABLE not in stored(bivy)
    assert bivy.json("status", "env")["spec"]["config"]["parts"] == 30


def test_validate_masks_secrets_unless_it_is_asked_for_them(bivy, manifest):
    config = {"password": "${var.word}", "note": "it is ${var.word}"}
    write(bivy, resource("env", config, provider="slow", vars={"word": "default-secret"}))
    words = "validate", "-f", manifest, "--var", f"word={SECRET}"
    (document,) = bivy.json(*words)
    assert document["spec"]["config"] == {"password": "[secret]", "note": "it is [secret]"}
    assert document["spec"]["vars"] == {"word": "[secret]"}
    assert bivy.json(*words, "--show-secrets")[0]["spec"]["config"]["password"] == SECRET


PRINTS = {
    "plain": 'echo "key $DB_PASSWORD end"',
    # The end of the log begins inside the secret.
    "cut": 'printf "%s %0980d" "$DB_PASSWORD" 0',
    "one line of many": 'echo "$DB_PASSWORD" | tail -n 1',
}


@pytest.mark.parametrize("source", ["environment", "config", "variable"])
@pytest.mark.parametrize("how", PRINTS)
def test_a_failed_process_is_quoted_without_its_credentials(bivy, source, how):
    secret = f"first line\n{SECRET}" if how == "one line of many" else SECRET
    given = {"config": {"DB_PASSWORD": secret}, "variable": {"DB_PASSWORD": "${var.word}"}}
    process = {
        "name": "leaky",
        "command": ["sh", "-c", PRINTS[how] + "; exit 3"],
        "env": given.get(source, {}),
        "readyText": "never",
    }
    flags = ("--var", f"word={secret}") if source == "variable" else ()
    env = {"DB_PASSWORD": secret} if source == "environment" else {}
    manifest = write(bivy, resource("env", {"processes": [process]}))
    error = bivy.run("create", "-f", manifest, *flags, env=env, expect=1).stderr
    assert "exited with status 3; its log ends" in error
    assert SECRET[-12:] not in error + bivy.run("events", "env").stdout + stored(bivy)


def test_a_blocker_has_no_secret(bivy):
    hooks = {"preDestroy": [{"name": "a", "command": ["${var.password}"], "onError": "block"}]}
    manifest = write(bivy, resource("env", hooks=hooks))
    bivy.run("create", "-f", manifest, "--var", f"password={SECRET}")
    bivy.run("destroy", "env", expect=3)
    (blocker,) = bivy.json("status", "env")["status"]["blockers"]
    assert "cannot run [secret]" in blocker["reason"]


def test_a_variable_that_was_quoted_leaves_the_history_with_its_resource(bivy):
    process = {"name": "a", "command": ["echo", "${var.note}"], "readyText": "never"}
    manifest = write(bivy, resource("env", {"processes": [process]}))
    bivy.run("create", "-f", manifest, "--var", f"note={VARIABLE}", expect=1)
    assert "its log ends: ${var.note}" in bivy.run("events", "env").stdout
    assert VARIABLE not in stored(bivy)
