"""Outputs that are nested, or that a program names, and what free-form config makes of them."""

import json

import pytest

from described import install
from local.documents import remains, resource, write
from local.scripted import scripted

OUTPUTS = {
    "db_address": "db.test",
    "buckets": {"results": {"name": "r-1"}, "raw-data": {"name": "r-2"}},
    "subnet_ids": ["s-1", "s-2"],
}


@pytest.fixture
def log(tmp_path, bivy):
    bivy.env["BIVY_SETTLE"] = "0s"
    return tmp_path / "log"


def test_what_a_program_gives_reaches_references_and_variables(bivy, log):
    text = "${base.db_address} ${base.buckets.raw-data.name} ${base.subnet_ids[1]}"
    top = resource("top", {"files": {"seen": text}})
    file = write(bivy, scripted("base", log, OUTPUTS), top)
    bivy.run("validate", "-f", file)
    script = 'cat "$BIVY_TOP_DIRECTORY/seen"; echo; env | grep ^BIVY_BASE_'
    seen, *variables = bivy.run("run", "-f", file, "--", "sh", "-c", script).stdout.splitlines()
    assert seen == "db.test r-2 s-2"
    assert dict(line.removeprefix("BIVY_BASE_").split("=", 1) for line in variables) == {
        "DB_ADDRESS": "db.test",
        "BUCKETS": json.dumps(OUTPUTS["buckets"], separators=",:"),
        "BUCKETS_RESULTS_NAME": "r-1",
        "BUCKETS_RAW_DATA_NAME": "r-2",
        "SUBNET_IDS": '["s-1","s-2"]',
        "SUBNET_IDS_0": "s-1",
        "SUBNET_IDS_1": "s-2",
    }


def test_an_output_wins_over_an_inner_value_and_a_large_one_stops_no_command(bivy, log):
    outputs = {"a_b": "own", "a": {"b": "inner", "c": 1}, "many": list(range(300))}
    big = """printf '{"big": "%0200000d", "small": 1}' 0 >"$BIVY_OUTPUTS" """
    large = scripted("large", log, config={"create": ["sh", "-c", big]})
    bivy.run("create", "-f", write(bivy, scripted("base", log, outputs), large))
    exports = bivy.run("outputs", "base", "-o", "env").stdout
    assert "BIVY_BASE_A_B=own" in exports.replace("'", "")
    assert ("BIVY_BASE_A_C=" in exports, "MANY_0" in exports) == (True, False)
    assert "BIVY_LARGE_SMALL=1" in bivy.run("exec", "large", "--", "env").stdout


def test_a_wrong_name_inside_a_stored_output_is_refused_at_once(bivy, log):
    bivy.run("create", "-f", write(bivy, scripted("base", log, OUTPUTS)))
    hooks = {"postCreate": [{"name": "a", "command": ["echo", "${base.buckets.results.id}"]}]}
    top = resource("top", {"files": {"a": "${base.buckets.result.name}"}}, hooks=hooks)
    errors = bivy.run("create", "-f", write(bivy, top), expect=2).stderr
    assert 'base.buckets has no "result"; did you mean "results"' in errors
    assert 'base.buckets.results has no "id"; it has name' in errors
    assert remains(bivy) == []


def test_a_wrong_name_inside_a_planned_output_is_refused_by_validate(bivy):
    def validate(path, expect):
        config = {"region": "us-west-2", "buckets": [{"name": "results"}]}
        top = resource("top", {"files": {"a": f"${{storage.{path}}}"}})
        file = write(bivy, resource("storage", config, provider="aws"), top)
        return bivy.run("validate", "-f", file, expect=expect).stderr

    validate("buckets.results.name", 0)
    assert 'has no "result"; did you mean "results"' in validate("buckets.result.name", 2)
    assert 'storage.buckets.results has no "nam"' in validate("buckets.results.nam", 2)


def test_free_form_config_keeps_its_types(bivy, log):
    schema = {"properties": {"values": {"type": "object"}}}
    plugins = install(bivy.folder / "plugins", "acme", configSchema=schema)
    file = bivy.write("""
        apiVersion: bivy.dev/v1alpha1
        kind: Resource
        metadata: {name: app}
        spec:
          provider: acme
          vars: {zones: [a, b], debug: true}
          config:
            values:
              plain: [3, 0.5, true, 1.30, 0644, null]
              zones: ${var.zones}
              debug: ${var.debug}
              tls: {enabled: False}
        """)
    flags = "-f", file, "--plugin-dir", plugins, "--var", "debug=false"
    assert "spec.config.values.tls.enabled: False is text here" in bivy.run("plan", *flags).stderr
    (document,) = bivy.json("validate", *flags)
    assert document["spec"]["config"]["values"] == {
        "plain": [3, 0.5, True, "1.30", "0644", None],
        "zones": ["a", "b"],
        "debug": False,
        "tls": {"enabled": "False"},
    }


def test_secret_outputs_are_hidden_and_each_text_in_them_is_masked(bivy, log):
    outputs = {"login": {"keys": ["first-of-two"]}, "db_password": "second-of-two", "host": "plain"}
    config = {"secretOutputs": ["login"]}
    bivy.run("create", "-f", write(bivy, scripted("base", log, outputs, config=config)))
    assert bivy.json("outputs", "base") == {"host": "plain"}
    assert bivy.json("outputs", "base", "--show-secrets") == outputs
    assert "-of-two" not in bivy.run("outputs", "base", "-o", "env").stdout

    script = 'echo "$BIVY_BASE_LOGIN_KEYS_0 $BIVY_BASE_DB_PASSWORD $BIVY_BASE_HOST" >&2; exit 1'
    top = scripted("top", log, config={"create": ["sh", "-c", script]}, dependsOn=["base"])
    shown = bivy.run("create", "-f", write(bivy, top), expect=1).stderr
    shown += bivy.run("events", "top").stdout
    assert "[secret] [secret] plain" in shown
    assert "-of-two" not in shown


def test_an_output_that_is_declared_secret_later_is_hidden_from_then_on(bivy, log):
    bivy.run("create", "-f", write(bivy, scripted("base", log, {"key": "same"})))
    document = scripted("base", log, {"key": "same"}, config={"secretOutputs": ["key"]})
    bivy.run("create", "-f", write(bivy, document), "--replace")
    assert bivy.json("outputs", "base") == {}
