"""The exec provider, with a folder for a cloud: each file in it is an object."""

import os
import signal

import pytest

from harness import wait_until
from local.documents import is_running, phases, pid_in, resource, write
from verify.passing import verify

MAKE = 'touch "$CLOUD/$BIVY_UID-$$"'
REMOVE = 'rm -f "$CLOUD/$BIVY_UID"-*'
LIST = 'ls "$CLOUD" | sed -n "/^$BIVY_UID/p"'
HANG = "sleep 600 & echo $! >child; wait"


@pytest.fixture(autouse=True)
def cloud(bivy):
    folder = bivy.folder / "cloud"
    folder.mkdir()
    bivy.env |= {"BIVY_SETTLE": "300ms", "CLOUD": str(folder)}
    return folder


def manifest(bivy, create=MAKE, destroy=REMOVE, listing=LIST, spec=None, **config):
    commands = {"create": create, "destroy": destroy, "list": listing}
    config |= {name: ["sh", "-c", script] for name, script in commands.items() if script}
    return write(bivy, resource("thing", config, provider="exec", **(spec or {})))


def objects(cloud):
    return sorted(os.listdir(cloud))


def kill_in_create(bivy, file):
    """Returns once the create has made an object, and bivy and all its programs are dead."""
    process = bivy.spawn("create", "-f", file)
    child = pid_in(bivy.folder / "child")
    process.kill()
    process.wait()
    wait_until(lambda: not is_running(child))


def test_outputs_and_progress_come_from_the_command(bivy, cloud):
    outputs = '{"url": "http://db", "ports": [1, 2], "dsn": "open-sesame", "apiKey": "key-12345"}'
    bivy.write(outputs, "outputs.json")
    create = f'{MAKE}; echo working; echo hm >/dev/stderr; cp outputs.json "$BIVY_OUTPUTS"'
    said = bivy.run("create", "-f", manifest(bivy, create, secretOutputs=["dsn"])).stderr
    assert "thing/command: working\n" in said
    assert "thing/command: hm\n" in said
    shown = bivy.run("outputs", "thing").stdout + bivy.run("status", "thing", "-o", "json").stdout
    assert "http://db" in shown
    assert "open-sesame" not in shown
    assert "key-12345" not in shown
    given = bivy.json("outputs", "thing", "--show-secrets")
    assert (given["ports"], given["dsn"]) == ([1, 2], "open-sesame")

    bivy.run("create", "-f", bivy.folder / "manifest.yaml")
    assert len(objects(cloud)) == 1
    bivy.run("destroy", "thing")
    assert objects(cloud) == []
    assert not list(bivy.state.glob("*.work-*"))


@pytest.mark.parametrize(
    ("create", "cause"),
    [
        ("echo out of luck >&2; exit 7", "exited with status 7: out of luck"),
        ('echo "[1]" >"$BIVY_OUTPUTS"', "is no object"),
        ('echo "url=x" >"$BIVY_OUTPUTS"', "is not JSON"),
    ],
)
def test_a_failed_create_is_rolled_back(bivy, cloud, create, cause):
    assert cause in bivy.run("create", "-f", manifest(bivy, f"{MAKE}; {create}"), expect=1).stderr
    assert objects(cloud) == []


@pytest.mark.parametrize("listing", [LIST, None], ids=["list", "no-list"])
def test_a_killed_create_is_owed_a_destroy(bivy, cloud, listing):
    kill_in_create(bivy, manifest(bivy, f"{MAKE}; {HANG}", listing=listing))
    assert len(objects(cloud)) == 1
    bivy.run("destroy", "thing")
    assert objects(cloud) == []
    assert not list(bivy.state.glob("*.work-*"))


def test_a_resume_first_removes_what_the_killed_create_made(bivy, cloud):
    file = manifest(bivy, f"{MAKE}; [ -e child ] && exit; {HANG}")
    kill_in_create(bivy, file)
    (first,) = objects(cloud)
    bivy.run("create", "-f", file)
    (second,) = objects(cloud)
    assert first != second


def test_a_call_that_lands_after_the_first_destroy_is_removed_too(bivy, cloud):
    lands_late = f"{REMOVE}; [ -e landed ] || {{ touch landed; {MAKE}; }}"
    kill_in_create(bivy, manifest(bivy, HANG, lands_late, listing=None))
    bivy.run("destroy", "thing", "--settle", "4s")
    assert (bivy.folder / "landed").exists()
    assert objects(cloud) == []


def test_an_interrupt_lets_the_command_clean_up_and_rolls_back(bivy, cloud):
    create = f"trap 'touch told; exit 1' TERM; {MAKE}; {HANG}"
    process = bivy.spawn("create", "-f", manifest(bivy, create))
    child = pid_in(bivy.folder / "child")
    process.send_signal(signal.SIGINT)
    process.finish(None)
    assert ((bivy.folder / "told").exists(), objects(cloud)) == (True, [])
    wait_until(lambda: not is_running(child))


def test_a_destroy_is_retried_and_then_stays_owed(bivy, cloud):
    destroy = f"echo >>tries; [ -e mended ] || {{ echo no way >&2; exit 1; }}; {REMOVE}"
    bivy.run("create", "-f", manifest(bivy, destroy=destroy))
    assert "exited with status 1: no way" in bivy.run("destroy", "thing", expect=3).stderr
    assert len((bivy.folder / "tries").read_text()) >= 3
    assert phases(bivy) == {"thing": "Destroying"}
    (bivy.folder / "mended").touch()
    bivy.run("resume")
    assert objects(cloud) == []


def test_a_destroy_ends_only_when_list_shows_nothing(bivy, cloud):
    bivy.run("create", "-f", manifest(bivy, destroy="true"))
    (left,) = objects(cloud)
    assert left in bivy.run("destroy", "thing", "--timeout", "4s", expect=3).stderr
    (cloud / left).unlink()
    bivy.run("destroy", "thing")


def test_a_list_that_fails_shows_no_absence(bivy, cloud):
    bivy.run("create", "-f", manifest(bivy, listing="echo denied >&2; exit 1"))
    assert "denied" in bivy.run("destroy", "thing", expect=3).stderr
    assert (phases(bivy), objects(cloud)) == ({"thing": "Destroying"}, [])


def test_what_has_vanished_is_seen_and_made_again(bivy, cloud):
    file = manifest(bivy)
    bivy.run("create", "-f", file)
    (cloud / objects(cloud)[0]).unlink()
    assert "Failed" in bivy.run("status", "thing", "--refresh", expect=None).stdout
    bivy.run("create", "-f", file)
    assert len(objects(cloud)) == 1


def test_commands_run_beside_the_manifest_and_are_checked_first(bivy):
    config = {"create": ["./make.sh"], "destroy": ["./remove.sh"]}
    file = write(bivy, resource("thing", config, provider="exec"), name="env/manifest.yaml")
    bivy.write("#!/bin/sh\ntouch made\n", "env/make.sh").chmod(0o755)
    said = bivy.run("create", "-f", file, expect=2).stderr
    assert "spec.config.destroy[0]: there is no file" in said
    remove = bivy.write("#!/bin/sh\nrm made\n", "env/remove.sh")
    assert "chmod +x" in bivy.run("create", "-f", file, expect=2).stderr
    remove.chmod(0o755)
    bivy.run("create", "-f", file)
    assert (file.parent / "made").exists()
    bivy.run("destroy", "thing", cwd="/")
    assert not (file.parent / "made").exists()


def test_waiting_commands_take_no_thread(bivy, cloud):
    """The engine has eight threads, and no command ends until all have started."""
    count = 24
    create = [
        "sh",
        "-c",
        f'{MAKE}; until [ $(ls "$CLOUD" | wc -l) -ge {count} ]; do sleep 0.2; done',
    ]
    config = {"create": create, "destroy": ["sh", "-c", REMOVE]}
    documents = (resource(f"r{number}", config, provider="exec") for number in range(count))
    bivy.run("create", "-f", write(bivy, *documents))
    assert len(objects(cloud)) == count


def test_a_flood_of_output_is_cut_and_stays_text(bivy):
    create = r"printf '\033[2J\377 odd\n'; sleep 1.2; seq 300000; echo the end"
    said = bivy.run("create", "-f", manifest(bivy, create, listing=None)).stderr
    assert "\\x1b[2J odd" in said
    assert "the end" in said
    assert said.count("\n") < 1200


def test_it_passes_verify(bivy, cloud, pytestconfig):
    verify(bivy, manifest(bivy), pytestconfig, 4, skipped={"denials", "expiry"})
    assert objects(cloud) == []


def test_verify_catches_a_destroy_that_takes_a_neighbours_objects(bivy):
    file = manifest(bivy, destroy='rm -f "$CLOUD"/*')
    assert "rule onlyOurs" in bivy.run("verify", "-f", file, "--sample", "0", expect=1).stdout
