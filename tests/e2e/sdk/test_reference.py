"""What is generated from the providers' schemas."""

import json

import jsonschema
import pytest
import yaml

from harness import BUILD, EXAMPLES, PROGRAM, REPOSITORY
from local.documents import resource, write
from sdk.tools import run

SCHEMA = "schemas/manifest.schema.json"


@pytest.fixture(scope="module")
def editor():
    schema = json.loads((REPOSITORY / SCHEMA).read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_generated_files_are_up_to_date(bivy):
    run(REPOSITORY / "scripts" / "reference.sh", PROGRAM, ".", cwd=bivy.folder, env=bivy.env)

    def generated(root):
        files = [root / SCHEMA, *root.glob("docs/reference/*")]
        return {str(file.relative_to(root)): file.read_text() for file in files}

    assert generated(REPOSITORY) == generated(bivy.folder), "run ./dev docs"


def fields(schema, path=""):
    for name, field in schema.get("properties", {}).items():
        yield f"{path}{name}", field
        yield from fields(field, f"{path}{name}.")
    for keyword, step in (("items", f"{path[:-1]}[]."), ("additionalProperties", f"{path}*.")):
        if isinstance(schema.get(keyword), dict):
            yield from fields(schema[keyword], step)


def test_every_field_is_described_in_both_forms(bivy):
    for name in (plugin["name"] for plugin in bivy.json("plugins")):
        described = bivy.json("plugins", name)
        text = " ".join(bivy.run("plugins", name).stdout.split())
        page = bivy.run("plugins", name, "--markdown").stdout
        for schema in (described["configSchema"], described["outputsSchema"]):
            for path, field in fields(schema):
                assert f" {path} (" in text
                assert field["description"].replace("`", "") in text
                assert f"\n| `{path}` | " in page


def test_a_plugin_with_a_bare_schema_has_a_reference_too(bivy):
    bivy.env["BIVY_PLUGIN_PATH"] = str(BUILD / "tests" / "plugins")
    text = bivy.run("plugins", "probe").stdout
    assert "  requests[].password (any value)\n      Secret.\n" in text
    assert "## Config\n\nNone.\n" in bivy.run("plugins", "toy", "--markdown").stdout
    jsonschema.Draft7Validator.check_schema(bivy.json("plugins", "probe", "--schema"))
    # Leaving a broken plugin out would pass off part of the schema as the whole.
    assert "cannot use the plugin" in bivy.run("plugins", "--schema", expect=2).stderr


def test_the_editors_schema_accepts_every_example(editor):
    documents = [
        document
        for file in EXAMPLES.rglob("*.yaml")
        for document in yaml.safe_load_all(file.read_text())
        if document.get("kind") == "Resource" and "bivy.dev" in document["apiVersion"]
    ]
    assert len(documents) > 10
    for document in documents:
        editor.validate(document)


@pytest.mark.parametrize(
    ("valid", "config", "spec"),
    [
        (True, {"version": 1.33}, {"ttl": "1h30m"}),
        (True, {"network": {"zones": "3"}, "oidcProvider": "true"}, {}),
        (True, {"logs": {"types": ["api"], "retentionDays": "7"}}, {}),
        (True, {"network": "${var.network}"}, {"vars": {"network": {}}}),
        (True, {"network": {"cidr": "${var.a}.${var.b}.0.0/16"}}, {"vars": {"a": 10, "b": 1}}),
        (True, {"network": {"nat": "${var.nat}"}}, {"vars": {"nat": "none"}}),
        (True, {}, {"ttl": "${var.ttl}", "vars": {"ttl": "1h"}}),
        (False, {"verison": "1.33"}, {}),
        (False, {"version": "latest"}, {}),
        (False, {"network": {"zones": 1}}, {}),
        (False, {"network": {"zones": "many"}}, {}),
        (False, {"network": {"nat": "double"}}, {}),
        (False, {"network": "default"}, {}),
        (False, {"nodeGroups": [{"desired": 1}]}, {}),
        (False, {}, {"ttl": "PT1H"}),
    ],
)
def test_the_editors_schema_agrees_with_validate(bivy, editor, valid, config, spec):
    document = resource("env", {"region": "us-west-2", **config}, provider="eks", **spec)
    assert editor.is_valid(document) == valid
    bivy.run("validate", "-f", write(bivy, document), expect=0 if valid else 2)
