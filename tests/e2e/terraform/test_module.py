"""How a module is run: its inputs, outputs, state and files. Most modules here need no AWS."""

import json
import shutil
import subprocess

import pytest

from aws.scene import NAME
from aws.workloads import everything
from awslab import INSTANT, Hold
from harness import wait_until
from terraformlab import PROGRAMS
from verify.passing import verify

# Its provisioners write down that they have run, and its backend could not be reached.
RECORDER = """
terraform {
  backend "s3" {
    bucket = "nowhere"
    key    = "shared"
    region = "us-west-2"
  }
}
variable "log" { type = string }
variable "sizes" {
  type    = list(number)
  default = []
}
variable "motto" { default = "" }
module "shared" { source = "../shared" }
resource "terraform_data" "this" {
  input = { log = var.log, word = trimspace(file("${path.module}/words/last.txt")) }
  provisioner "local-exec" { command = "echo made >>${self.input.log}" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo ${self.input.word} >>${self.input.log}"
  }
}
output "total_size" { value = sum(concat([0], var.sizes)) }
output "motto" { value = var.motto }
output "folder" { value = basename(path.cwd) }
output "dsn" {
  value     = "postgres://${module.shared.word}"
  sensitive = true
}
"""
QUEUES = """
provider "aws" {
  alias  = "far"
  region = "eu-west-1"
}
resource "aws_sns_topic" "near" { name = "near" }
resource "aws_sns_topic" "far" {
  provider = aws.far
  name     = "far"
}
"""


@pytest.fixture
def strict():
    return INSTANT


@pytest.fixture
def log(bivy):
    return bivy.folder / "log"


@pytest.fixture
def recorder(scene, bivy):
    bivy.write('output "word" { value = "open-sesame" }', "infra/shared/main.tf")
    bivy.write("removed\n", "infra/db/words/last.txt")
    return scene.module(RECORDER, "infra/db")


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_module_runs_unchanged_and_its_folder_stays_so(scene, bivy, recorder, log):
    (recorder / "terraform.tfstate").write_text("the state of a run by hand")
    before = files_in(recorder.parent)
    motto = 'it\'s "${not} %{a} template"'
    variables = {"log": str(log), "sizes": [1, 2], "motto": motto.replace("${", "$${")}
    manifest = scene.manifest("./infra/db", region=None, vars=variables)
    said = scene.create(manifest, cwd="/", env={"TF_CLI_ARGS_plan": "-destroy"}).stderr
    assert "cluster/module: terraform_data.this: Creation complete" in said

    outputs = bivy.json("outputs", NAME, "--show-secrets")
    dsn = "postgres://open-sesame"
    assert outputs == {"total_size": 3, "motto": motto, "folder": "db", "dsn": dsn}
    shown = bivy.run("outputs", NAME).stdout + bivy.run("status", NAME, "-o", "json").stdout
    assert "open-sesame" not in said + shown

    scene.create(manifest)
    bivy.run("destroy", NAME)
    assert log.read_text().split() == ["made", "removed"]
    assert files_in(recorder.parent) == before
    assert (scene.proxy.calls, list(bivy.state.glob("*.work-*"))) == ([], [])


def test_the_record_has_all_that_a_destroy_needs(scene, bivy, recorder, log):
    scene.create(scene.manifest(recorder, region=None, vars={"log": str(log)}))
    shutil.rmtree(recorder.parent)
    bivy.run("destroy", NAME)
    assert log.read_text().split() == ["made", "removed"]


@pytest.mark.parametrize("allowed", [True, False])
def test_another_machine_runs_the_module_only_if_it_may(
    scene, bivy, bucket, recorder, log, allowed
):
    bivy.env |= bucket.variables()
    scene.create(scene.manifest(recorder, region=None, vars={"log": str(log)}))
    shutil.rmtree(recorder.parent)
    bivy.move()
    said = bivy.run("destroy", NAME, *(["--allow=terraform"] if allowed else [])).stderr
    assert log.read_text().split() == (["made", "removed"] if allowed else ["made"])
    assert ("--allow terraform" in said) != allowed


def test_an_edited_module_is_a_changed_config(scene, bivy, recorder, log):
    manifest = scene.manifest(recorder, region=None, vars={"log": str(log)})
    scene.create(manifest)
    bivy.write('output "word" { value = "another" }', "infra/shared/main.tf")
    assert "--replace" in scene.create(manifest, expect=2).stderr
    scene.create(manifest, "--replace")
    assert log.read_text().split() == ["made", "removed", "made"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_module_source_is_fetched_with_its_package(scene, bivy, recorder, log):
    git = ["git", "-C", recorder.parent, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "module"]):
        subprocess.run([*git, *words], check=True, env=bivy.env)
    source = f"git::file://{recorder.parent}//db"
    scene.create(scene.manifest(source, region=None, vars={"log": str(log)}))
    shutil.rmtree(recorder.parent)
    bivy.run("destroy", NAME)
    assert log.read_text().split() == ["made", "removed"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"log": "x", "size": 1}, "vars.size: module: the module has no such variable"),
        ({}, "plan failed: No value for required variable"),
        ({"log": "/nowhere/log"}, "apply failed: local-exec provisioner error"),
    ],
)
def test_a_failure_says_why(scene, recorder, variables, cause):
    manifest = scene.manifest(recorder, region=None, vars=variables)
    assert cause in scene.create(manifest, expect=1).stderr


def test_mistakes_in_the_config_are_found_before_any_call(scene, bivy):
    (bivy.folder / "empty").mkdir()
    for config, cause in (
        ({"module": "./nowhere"}, "spec.config.module: there is no folder"),
        ({"module": "empty"}, "has no .tf file"),
        ({"region": None, "otherRegions": ["eu-west-1"]}, "otherRegions: needs `region` too"),
        ({"version": "1.0"}, "version: is only for a module from a registry"),
    ):
        assert cause in scene.create(scene.manifest(**config), expect=2).stderr
    assert (
        "terraform is not on the PATH"
        in scene.create(scene.manifest(program="terraform"), expect=None).stderr
    )
    assert scene.proxy.mutations == []


def topics(scene, region):
    return scene.account.client("sns", region).list_topics()["Topics"]


def test_without_its_program_a_module_goes_by_its_marks_in_every_region(scene, bivy):
    scene.create(scene.manifest(scene.module(QUEUES), otherRegions=["eu-west-1"]))
    assert len(topics(scene, "eu-west-1")) == 1
    said = bivy.run("destroy", NAME, env={"PATH": str(bivy.folder)}).stderr
    assert "removed by their marks, since tofu is not on the PATH" in said
    assert (everything(scene), topics(scene, "eu-west-1")) == (set(), [])


@pytest.mark.sample(0)
def test_a_module_with_unmarked_objects_stays_blocked_without_its_program(scene, bivy):
    role = json.dumps({"Version": "2012-10-17", "Statement": []})
    scene.account.client("iam").create_role(RoleName="theirs", AssumeRolePolicyDocument=role)
    before = everything(scene)
    module = scene.module("""
        resource "aws_iam_role_policy_attachment" "this" {
          role       = "theirs"
          policy_arn = "arn:aws:iam::aws:policy/ReadOnlyAccess"
        }""")
    scene.create(scene.manifest(module, allowUnmarked=True))
    said = bivy.run("destroy", NAME, env={"PATH": str(bivy.folder)}, expect=3).stderr
    assert "tofu is not on the PATH" in said
    bivy.run("destroy", NAME)
    assert everything(scene) == before


@pytest.mark.sample(0)
def test_a_resume_keeps_what_the_state_has_and_removes_what_it_lacks(scene, bivy):
    """OpenTofu writes its state when an object has been made, at most every 20 seconds."""
    module = scene.module("""
        resource "terraform_data" "wait" {
          provisioner "local-exec" { command = "sleep 21" }
        }
        resource "aws_vpc" "first" {
          cidr_block = "10.0.0.0/16"
          depends_on = [terraform_data.wait]
        }
        resource "terraform_data" "pause" {
          depends_on = [aws_vpc.first]
          provisioner "local-exec" { command = "sleep 22" }
        }
        resource "terraform_data" "commit" {
          depends_on = [terraform_data.pause]
          provisioner "local-exec" { command = "sleep 3" }
        }
        resource "aws_subnet" "second" {
          vpc_id     = aws_vpc.first.id
          cidr_block = "10.0.0.0/24"
          depends_on = [terraform_data.commit]
        }""")
    scene.proxy.on_call = hold = Hold("ec2:CreateSubnet", "after")
    process = bivy.spawn("create", "-f", scene.manifest(module))
    hold.wait(120)
    process.kill()
    process.wait()
    hold.release()
    vpc, unsaved = scene.only("vpc"), scene.only("subnet")
    scene.create(scene.manifest(module))
    assert scene.only("vpc") == vpc
    assert scene.only("subnet") != unsaved
    scene.assert_destroys()


@pytest.mark.parametrize("program", ["terraform"])
@pytest.mark.parametrize("status", [0, 1])
def test_a_resume_that_fails_starts_afresh_once(scene, bivy, status):
    """The item is in the resume's way, with an error that only `mkdir` would word so."""
    module = scene.module("""
        variable "path" { type = string }
        resource "terraform_data" "folder" {
          input = var.path
          provisioner "local-exec" { command = "mkdir ${self.input}; echo >>${self.input}.made" }
          provisioner "local-exec" {
            when    = destroy
            command = "rm -r ${self.input}"
          }
        }
        resource "terraform_data" "item" {
          depends_on = [terraform_data.folder]
          provisioner "local-exec" {
            command = "sleep 3; mkdir ${var.path}/item && . ${var.path}.sh"
          }
        }""")
    folder, made = bivy.folder / "folder", bivy.folder / "folder.made"
    manifest = scene.manifest(module, region=None, vars={"path": str(folder)})
    bivy.write("sleep 600", "folder.sh")
    process = bivy.spawn("create", "-f", manifest)
    wait_until((folder / "item").exists)
    scene.kill(process)

    bivy.write(f"exit {status}", "folder.sh")
    assert "starting afresh" in scene.create(manifest, expect=status).stderr
    assert made.read_text() == "\n\n"
    assert folder.exists() == (status == 0)


@pytest.mark.sample(0)
def test_it_passes_verify(scene, pytestconfig):
    module = scene.module('resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }')
    verify(scene.bivy, scene.manifest(module), pytestconfig, 1)
    assert everything(scene) == set()
