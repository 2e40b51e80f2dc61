"""Files as people save them, files that are too much, and text that must stay text."""

import json
import resource as limits

import pytest

from harness import SANITIZERS
from local.documents import remains, resource, write

CLEAN = """\
apiVersion: bivy.dev/v1alpha1
kind: Resource
metadata:
  name: env
  labels: {version: "1.30", ticket: "0123", nightly: "no"}
spec:
  provider: local
  config:
    files: {a.txt: "café\\n", b.txt: "café\\n"}
"""
NESTED = "".join(f"  {line}\n" for line in CLEAN.splitlines())
UNQUOTED = CLEAN.replace('"1.30"', "1.30").replace('"0123"', "0123").replace('"no"', "no")
MERGED = CLEAN.replace(
    '{a.txt: "café\\n", b.txt: "café\\n"}', '{<<: {a.txt: &t "café\\n"}, b.txt: *t}'
)
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "empty documents": f"---\n---\n# nothing\n---\n{CLEAN}---\n...\n".encode(),
    "list": f"apiVersion: v1\nkind: List\nitems:\n-{NESTED[1:]}".encode(),
    "unquoted": UNQUOTED.encode(),
    "anchors and merge keys": MERGED.encode(),
}

BOMB = "- &a0 [x, x, x, x]\n" + "".join(
    f"- &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(40)
)
TOO_MUCH = {
    "size": ("# padding\n" * 2_000_000, "larger than 16 MiB"),
    "nesting": ("[" * 1_000_000, "nested more than 64 levels deep"),
    "aliases": (BOMB, "too large, with its aliases expanded"),
    "values": ("[" + "1," * 7_000_000 + "1]", "too large"),
    "documents": ("--- a\n" * 2_000_000, "too large"),
}
MEMORY_CAP = 512 << 20

AWKWARD = 'it\'s "$(touch pwned)" `touch pwned` ../x\n\x1b[2J%s{}'


@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(bivy, how):
    (bivy.folder / "saved.yaml").write_bytes(SAVED[how])
    (document,) = bivy.json("validate", "-f", "saved.yaml")
    assert document["metadata"]["labels"] == {"version": "1.30", "ticket": "0123", "nightly": "no"}
    assert document["spec"]["config"]["files"] == {"a.txt": "café\n", "b.txt": "café\n"}


def cap_memory():
    if not SANITIZERS:  # They reserve terabytes.
        limits.setrlimit(limits.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))


@pytest.mark.parametrize("what", TOO_MUCH)
def test_too_much_is_refused_within_a_memory_cap(bivy, what):
    text, cause = TOO_MUCH[what]
    (bivy.folder / "big.yaml").write_text(text)
    assert cause in bivy.run("create", "-f", "big.yaml", expect=2, preexec_fn=cap_memory).stderr
    assert remains(bivy) == []


def test_a_file_without_end_is_refused(bivy):
    result = bivy.run("validate", "-f", "/dev/zero", expect=2, preexec_fn=cap_memory)
    assert "larger than 16 MiB" in result.stderr


def test_awkward_text_reaches_a_file_and_a_process_as_it_is(bivy):
    script = 'printf %s "$0" > argument; echo up; exec sleep 600'
    process = {"name": "p", "command": ["sh", "-c", script, "${var.v}"], "readyText": "up"}
    manifest = write(bivy, resource("env", {"files": {"text": "${var.v}"}, "processes": [process]}))
    bivy.run("create", "-f", manifest, "--var", f"v={AWKWARD}")
    folder = bivy.root / bivy.json("outputs", "env")["directory"]
    assert (folder / "text").read_text() == (folder / "argument").read_text() == AWKWARD
    assert list(bivy.folder.rglob("pwned")) == []
    bivy.run("destroy", "env")


@pytest.mark.parametrize("name", ["../escaped", "/escaped", "a/../../escaped"])
def test_a_file_name_cannot_leave_its_directory(bivy, name):
    name = f"{bivy.folder}{name}" if name.startswith("/") else name
    bivy.run("create", "-f", write(bivy, resource("env", {"files": {name: ""}})), expect=2)
    assert list(bivy.folder.rglob("escaped")) == []


@pytest.mark.parametrize(
    "document",
    [
        resource(AWKWARD),
        resource("env", provider=AWKWARD),
        resource("env", {AWKWARD: 1}),
        resource("env", ttl=AWKWARD),
        resource("env", metadata={"labels": {"a": AWKWARD}}),
    ],
    ids=["name", "provider", "key", "ttl", "label"],
)
def test_an_error_about_awkward_text_is_one_plain_line(bivy, document):
    manifest = bivy.write(json.dumps(document))
    (line,) = bivy.run("validate", "-f", manifest, expect=2).stderr.splitlines()
    assert "manifest.yaml:1:" in line
    assert "\x1b" not in line
