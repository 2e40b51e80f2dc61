"""The first minutes: `init`, the commands of other tools, and outputs on a terminal."""

import os
import pty
import subprocess
import termios
import urllib.request

import pytest

from harness import BUILD, EXAMPLES
from local.documents import remains, resource, write

PROVIDERS = sorted(plugin.stem for plugin in (BUILD / "lib/bivy/plugins").glob("*.so"))


@pytest.mark.parametrize("name", [*PROVIDERS, "pool"])
def test_each_starter_is_short_commented_and_valid(bivy, name):
    bivy.write("", "main.tf")
    bivy.write("", "env.sh").chmod(0o755)
    (bivy.folder / "chart").symlink_to(EXAMPLES / "stack/chart")
    assert f"bivy plan -f {name}.yaml" in bivy.run("init", name).stdout
    text = (bivy.folder / f"{name}.yaml").read_text()
    assert text.count("# ") > 2
    assert text.count("\n") <= 20
    assert "required." not in text
    bivy.run("plan", "-f", f"{name}.yaml")


def test_the_local_starter_works_as_it_is(bivy):
    starter = bivy.run("init", "local", "-f", "-").stdout
    bivy.run("create", "-f", "-", input=starter)
    port = bivy.json("outputs", "web")["httpPort"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert opener.open(f"http://127.0.0.1:{port}/").read() == b"hello"
    bivy.run("destroy", "web")
    assert remains(bivy) == []


def test_another_provider_gets_a_starter_from_its_schema(bivy):
    bivy.env["BIVY_PLUGIN_PATH"] = str(BUILD / "tests/plugins")
    bivy.run("init", "slow")
    bivy.run("validate", "-f", "slow.yaml")


def test_init_overwrites_nothing(bivy):
    mine = bivy.write("mine", "eks.yaml")
    assert "eks.yaml exists" in bivy.run("init", "eks", expect=2).stderr
    assert mine.read_text() == "mine"
    assert 'did you mean "eks"' in bivy.run("init", "esk", expect=2).stderr
    assert "cannot write" in bivy.run("init", "eks", "-f", "no/such.yaml", expect=2).stderr


@pytest.mark.parametrize(
    ("words", "ours"),
    [
        (["get", "pods"], "`bivy status`"),
        (["delete", "cluster", "env"], "`bivy destroy NAME`"),
        (["apply", "-f", "manifest.yaml"], "`bivy create -f FILE`"),
        (["logs", "env"], "`bivy events NAME`"),
        (["timelin", "env"], 'did you mean "timeline"'),
        (["destory", "--all"], 'did you mean "destroy"'),
    ],
)
def test_an_unknown_command_leads_to_bivys_own(bivy, words, ours):
    assert ours in bivy.run(*words, expect=2).stderr


def test_a_terminal_gets_long_outputs_cut_and_a_pipe_gets_them_whole(bivy):
    long = "é" * 300
    script = f'echo \'{{"long": "{long}", "short": "x"}}\' > "$BIVY_OUTPUTS"'
    config = {"create": ["sh", "-c", script], "destroy": ["true"]}
    bivy.run("create", "-f", write(bivy, resource("env", config, provider="exec")))

    def on_terminal(*words):
        screen, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (24, 60))
        done = subprocess.run(
            bivy.argv(*words), stdout=terminal, stderr=subprocess.PIPE, env=bivy.env
        )
        shown = os.read(screen, 4096).decode()
        os.close(screen)
        os.close(terminal)
        return shown.splitlines(), done.stderr.decode()

    lines, advice = on_terminal("outputs", "env")
    assert lines == ["long   " + "é" * 52 + "…", "short  x"]
    assert "bivy outputs env" in advice
    assert on_terminal("outputs", "env", "long") == ([long], "")
    assert long in bivy.run("outputs", "env").stdout
