import json
import os
import pty
import resource as limits
import shutil
import subprocess

import pytest

from harness import EXAMPLES, NO_TEMPORARY_FILES, wait_until
from local.documents import SLEEPER, gated, processes_in, remains, resource, write

HEAD = "apiVersion: bivy.dev/v1alpha1\nkind: Resource\nmetadata: {name: env}\nspec:\n"
COMMANDS = [
    "init",
    "list",
    "timeline",
    "validate",
    "plan",
    "convert",
    "create",
    "run",
    "status",
    "outputs",
    "events",
    "destroy",
    "resume",
    "sweep",
    "extend",
    "protect",
    "unprotect",
    "release",
    "finalizer",
    "token",
    "plugins",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(bivy, command):
    assert f"bivy {command} " in bivy.run(command, "--help").stdout.partition("Examples:")[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "a command is required"),
        (["craete"], 'did you mean "create"'),
        (["destroy", "a", "--cascde"], 'did you mean "--cascade"'),
        (["destroy"], "say what to destroy"),
        (["destroy", "a", "--all"], "in one way"),
        (["status", "--timeout", "30"], "with a unit"),
        (["status", "-o", "xml"], "one of env, json, svg, text"),
        (["status", "-n", "../x"], "not a valid name"),
        (["status", "nobody"], 'no resource "nobody"'),
        (["create", "-f", "missing.yaml"], "cannot read missing.yaml"),
        (["create", "-f", "."], "Is a directory"),
        (["sweep", "--provider", "local", "--force"], "--uid"),
        (["sweep", "--provider", "local", "--uid", ""], "--uid"),
        (["sweep", "--provider", "local", "--uid", "0123456789ab"], "a whole uid"),
        (["sweep", "--provider", "local", "-l", "job"], "KEY=VALUE"),
        (["sweep", "--provider", "local", "--scope", "rot=x"], 'did you mean "root"'),
    ],
)
def test_bad_usage_is_explained_and_touches_nothing(bivy, words, message):
    assert message in bivy.run(*words, expect=2).stderr
    assert not bivy.state.exists()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            "  config:\n    flies: {}",
            ':7:5: spec.config.flies: unknown field "flies"; did you mean',
        ),
        ("  ttl: 1h\n  ttl: 2h", ":7:3: spec.ttl: duplicate key"),
        ("  config:\n    files:\n      ../up: x", ":8:7: spec.config.files.../up: "),
        ("  config:\n    files: {a: '${db.host}'}", ":7:13: spec.config.files.a: unknown resource"),
        ("  config:\n    files: {a: '${var.x}'}", "pass --var x=VALUE"),
        ("  dependsOn: [db]", ':6:3: spec.dependsOn: unknown resource "db"'),
        ("  dependsOn: [env]", "dependency cycle: env -> env"),
    ],
)
def test_a_bad_manifest_is_named_by_line_and_nothing_starts(bivy, spec, message):
    good = write(bivy, resource("good"), name="good.yaml")
    bad = bivy.write(f"{HEAD}  provider: local\n{spec}\n")
    assert message in bivy.run("create", "-f", good, "-f", bad, expect=2).stderr
    assert not bivy.state.exists()
    assert remains(bivy) == []


def test_a_misspelt_output_is_found_before_anything_starts(bivy):
    manifest = write(bivy, resource("a"), resource("b", {"files": {"f": "${a.directry}"}}))
    assert 'did you mean "directory"' in bivy.run("validate", "-f", manifest, expect=2).stderr


def test_a_cycle_through_a_stored_resource_is_refused(bivy):
    bivy.run("create", "-f", write(bivy, resource("a"), resource("b", dependsOn=["a"])))
    result = bivy.run("create", "-f", write(bivy, resource("a", dependsOn=["b"])), expect=2)
    assert "a -> b -> a" in result.stderr


def test_more_labels_than_a_mark_holds_are_refused(bivy):
    document = resource("a", metadata={"labels": {f"k{i}": "v" for i in range(11)}})
    assert "room for 10" in bivy.run("validate", "-f", write(bivy, document), expect=2).stderr


def test_normalised_documents_can_be_read_again(bivy):
    files = "{v: 1.30, w: '${var.w}', x: '$${a.b} ${self.uid}', y: '$${a.b}'}"
    text = f"{HEAD}  provider: local\n  vars: {{w: 1.10}}\n  config: {{files: {files}}}\n"
    first = bivy.json("validate", "-f", bivy.write(text), "-f", EXAMPLES / "local.yaml")
    expected = {"v": "1.30", "w": "1.10", "x": "$${a.b} ${self.uid}", "y": "$${a.b}"}
    assert first[0]["spec"]["config"]["files"] == expected
    assert bivy.json("validate", "-f", "-", input=json.dumps(first)) == first


def test_env_output_is_safe_for_a_shell(bivy):
    root = bivy.folder / 'it\'s $(touch pwned) "x"\n`y`'
    bivy.run("create", "-f", write(bivy, resource("env")), env={"BIVY_LOCAL_ROOT": str(root)})
    script = bivy.run("outputs", "env", "-o", "env").stdout + 'printf %s "$BIVY_ENV_DIRECTORY"'
    seen = subprocess.check_output(["sh", "-c", script], cwd=bivy.folder, text=True)
    assert seen == bivy.json("outputs", "env")["directory"]
    assert seen.startswith(str(root))


def test_refresh_reports_drift(bivy):
    bivy.run("create", "-f", write(bivy, resource("env", {"processes": [SLEEPER]})))
    assert bivy.json("status", "env", "--refresh")["status"]["drift"] == []
    for pid in processes_in(bivy.root):
        os.kill(pid, 9)
    wait_until(lambda: bivy.json("status", "env", "--refresh", expect=None)["status"]["drift"])
    assert "process/idle" in bivy.run("status", "--refresh", expect=1).stdout


def test_events_outlive_the_resource(bivy):
    bivy.run("create", "-f", write(bivy, resource("env")))
    bivy.run("destroy", "env")
    types = [event["type"] for event in bivy.json("events", "env") if not event["part"]]
    assert types == ["Creating", "Ready", "Destroying", "Destroyed"]


def test_plain_progress_has_no_escapes_even_from_a_process(bivy):
    noisy = {"name": "p", "command": ["printf", "\x1b[2Jboo"], "readyText": "never"}
    manifest = write(bivy, resource("env", {"processes": [noisy]}))
    result = bivy.run("create", "-f", manifest, expect=1)
    assert "boo" in result.stderr
    assert "\x1b" not in result.stderr
    assert result.stdout == ""


def test_json_logs_are_one_object_a_line(bivy):
    result = bivy.run("create", "-f", write(bivy, resource("env")), "--log-format", "json", "-v")
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert ("Ready", "directory") in [(line.get("event"), line.get("part")) for line in lines]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_live_lines(bivy, gate, no_color):
    screen, terminal = pty.openpty()
    argv = bivy.argv("create", "-f", write(bivy, resource("env", gated(gate))))
    environment = bivy.env | {"TERM": "xterm", "NO_COLOR": no_color}
    shown = b""
    with subprocess.Popen(argv, stderr=terminal, env=environment) as process:
        os.close(terminal)
        while b"env: ready" not in shown:
            shown += os.read(screen, 4096)
            if shown.count(b"env/process/slow: creating") > 1:
                gate.touch()
    os.close(screen)
    assert process.returncode == 0
    assert b"\x1b[1F\x1b[J" in shown
    assert (b"\x1b[32m" in shown) == (not no_color)


def test_a_closed_pipe_does_not_stop_the_work(bivy):
    reader, writer = os.pipe()
    os.close(reader)
    argv = bivy.argv("run", "-f", write(bivy, resource("env")), "--", "true")
    assert subprocess.call(argv, stderr=writer, env=bivy.env) == 0
    os.close(writer)
    assert remains(bivy) == []


def test_a_result_that_cannot_be_written_is_an_error(bivy):
    manifest = write(bivy, resource("env", {"files": {"a": "x" * 100_000}}))
    with open("/dev/full", "w") as full:
        argv = bivy.argv("validate", "-f", manifest, "-o", "json")
        assert subprocess.call(argv, stdout=full, env=bivy.env) == 2


def test_a_disk_that_fills_at_any_point_loses_nothing(bivy):
    manifest = write(bivy, resource("env", {"files": {"a": "1"}}))
    statuses = set()
    for kibibytes in range(0, 400, 8):
        size = (kibibytes * 1024,) * 2
        status = subprocess.run(
            bivy.argv("create", "-f", manifest),
            env=bivy.env | NO_TEMPORARY_FILES,
            capture_output=True,
            preexec_fn=lambda size=size: limits.setrlimit(limits.RLIMIT_FSIZE, size),
        ).returncode
        statuses.add(status)
        assert status in (0, 3) or remains(bivy) == []
        bivy.run("destroy", "env", "--ignore-not-found")
        assert remains(bivy) == []
        shutil.rmtree(bivy.state)
    assert {0, 2, 3} <= statuses <= {0, 1, 2, 3}
