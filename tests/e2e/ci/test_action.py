"""action.yml's scripts. sdk/test_archive.py has their download, and lint runs actionlint."""

import json
import signal
import subprocess

import pytest
import yaml

from ci.jobs import KUBECONFIG, PASSWORD, GitHubJob, commands, write_with_secrets
from harness import EXAMPLES, REPOSITORY, wait_until
from local.documents import BROKEN, SLEEPER, gated, phases, remains, resource, write
from pools.site import NAME, pool


@pytest.fixture
def job(bivy, ci_lab):
    return lambda **inputs: GitHubJob(bivy, ci_lab / "bin/node", **inputs)


def errors(log):
    return [(name, text) for name, text in commands(log) if name.startswith("error")]


def test_actionlint_accepts_the_action_and_its_example(tmp_path, ci_lab):
    """actionlint reads an action's own file only through a workflow that uses it locally."""
    (tmp_path / ".git").mkdir()
    for name in ("action.yml", "packaging"):
        (tmp_path / name).symlink_to(REPOSITORY / name)
    workflow = tmp_path / ".github/workflows/test.yaml"
    workflow.parent.mkdir(parents=True)
    example = (EXAMPLES / "ci/action.yaml").read_text().replace("your-org/bivy@v0.2.0", "./")
    for text, status in (example, 0), (example.replace("ttl:", "tll:"), 1):
        workflow.write_text(text)
        assert subprocess.run([ci_lab / "bin/actionlint"], cwd=tmp_path).returncode == status
    assert yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["post-if"] == "always()"


def test_a_job_gets_the_outputs_and_its_post_step_destroys(bivy, job):
    write_with_secrets(bivy, "db")
    write(bivy, resource("web", {"files": {"a": "${var.text}"}}), name="web.yaml")
    run = job(file="db.yaml\nweb.yaml", vars="text=two words; $(x)", labels="job=7", ttl="2h")
    log = run.run()
    assert [name for name, _ in commands(log)][:2] == ["group", "endgroup"]
    assert {PASSWORD, KUBECONFIG} <= {text for name, text in commands(log) if name == "add-mask"}
    unmasked = [line for line in log.splitlines() if not line.startswith("::add-mask::")]
    assert not [line for line in unmasked if "horse" in line or "not-for-the-log" in line]

    assert run.env["BIVY_DB_PASSWORD"] == PASSWORD
    assert run.step('cat "$BIVY_WEB_DIRECTORY/a" "$KUBECONFIG"') == "two words; $(x)" + KUBECONFIG
    assert run.step("bivy outputs db host") == "db.test\n"
    assert json.loads(run.written("OUTPUT")["outputs"])["db"] == {"host": "db.test"}
    assert bivy.json("list")[0]["labels"] == {"job": "7"}

    (bivy.folder / "web.yaml").unlink()
    run.run("post")
    assert remains(bivy) == []
    assert not (bivy.folder / "db.alive").exists()
    for expected in (
        "bivy create: ready",
        "bivy destroy: done",
        "web: create took",
        "db: destroy took",
    ):
        assert f"    {expected}" in run.summary


def test_a_failed_create_is_annotated_with_its_cause(bivy, job):
    hooks = {"preDestroy": [{"name": "sly", "command": ["echo", "::error::planted"]}]}
    manifest = write(bivy, resource("env", {"processes": [BROKEN]}, hooks=hooks, onFailure="keep"))
    run = job(file=str(manifest))
    ((name, text),) = errors(run.run(expect=1))
    assert name == "error title=bivy create"
    assert "no luck" in text
    assert remains(bivy)
    log = run.run("post")
    assert "::error::planted" in log
    assert errors(log) == []
    assert remains(bivy) == []
    assert "env: create failed" in run.summary


def test_a_mistake_is_annotated_in_its_file(bivy, job):
    head = "apiVersion: bivy.dev/v1alpha1\nkind: Resource\nmetadata: {name: a}\n"
    bivy.write(head + "spec: {provider: lcal}", "a, b.yaml")
    run = job(file="a, b.yaml")
    ((name, text),) = errors(run.run(expect=1))
    assert name == "error title=bivy create,file=a%2C b.yaml,line=4"
    assert 'did you mean "local"' in text
    assert run.run("post") == ""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_cancelled_create_leaves_nothing(bivy, job, how):
    run = job(file=str(write(bivy, resource("env", gated(bivy.folder / "gate")))))
    with run.start() as step:
        wait_until((bivy.folder / "gate.started").exists)
        step.send_signal(how)
        step.finish(None)
    run.run("post")
    assert remains(bivy) == []


def test_a_claim_is_given_up_and_the_pool_stays(bivy, job):
    bivy.run("create", "-f", write(bivy, pool(resource("env", {"processes": [SLEEPER]}), size=2)))
    run = job(pool=NAME)
    run.run()
    assert run.env["BIVY_NAMESPACE"] == run.written("OUTPUT")["namespace"]
    run.step('test -d "$BIVY_ENV_DIRECTORY"')
    run.run("post")
    run.step('test ! -e "$BIVY_ENV_DIRECTORY"')
    assert len(bivy.json("list")) == 1


def test_in_a_namespace_that_it_was_given_it_destroys_only_its_own(bivy, job):
    bivy.env["BIVY_NAMESPACE"] = "team"
    bivy.run("create", "-f", write(bivy, resource("theirs")))
    run = job(file=str(write(bivy, resource("env", {"files": {"a": "${var.n}"}}))), vars="n=7")
    run.run()
    assert phases(bivy) == {"theirs": "Ready", "env": "Ready"}
    run.run("post")
    assert phases(bivy) == {"theirs": "Ready"}


def test_a_destroy_that_leaves_something_fails_the_job(bivy, job):
    hooks = {"preDestroy": [{"name": "backup", "command": ["false"], "onError": "block"}]}
    run = job(file=str(write(bivy, resource("env", hooks=hooks))))
    run.run()
    ((_, text),) = errors(run.run("post", expect=1))
    assert "backup" in text


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [({"file": "a", "pool": "b"}, "not both"), ({"version": "main"}, "no release to install")],
)
def test_bad_inputs(job, inputs, complaint):
    ((_, text),) = errors(job(**inputs).run(expect=1))
    assert complaint in text
