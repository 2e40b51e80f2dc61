"""`bivy sdk new`, short of building what it writes."""

import os
import resource

import pytest

from harness import NO_TEMPORARY_FILES
from sdk.tools import TEMPLATE


@pytest.fixture
def here(bivy):
    folder = bivy.folder / "here"
    folder.mkdir()
    return folder


def test_it_writes_the_whole_template_under_the_new_name(bivy, here):
    bivy.run("sdk", "new", "my-cloud2", cwd=here)
    assert os.listdir(here) == ["my-cloud2"]
    originals = [file for file in TEMPLATE.iterdir() if file.is_file()]
    assert sorted(os.listdir(here / "my-cloud2")) == sorted(file.name for file in originals)
    for original in originals:
        copy = here / "my-cloud2" / original.name
        renamed = original.read_text().replace("acme", "my-cloud2").replace("ACME", "MY_CLOUD2")
        assert copy.read_text() == renamed
        assert os.access(copy, os.X_OK) == os.access(original, os.X_OK)


@pytest.mark.parametrize("name", ["", "Acme", "../acme", "a/b", "a b", 'a"b', "9lives", "a" * 64])
def test_a_bad_name_is_refused(bivy, here, name):
    bivy.run("sdk", "new", name, cwd=here, expect=2)
    assert os.listdir(here) == []


def test_what_exists_is_left_alone(bivy, here):
    (here / "folder").mkdir()
    (here / "link").symlink_to("nowhere")
    for name in ("folder", "link"):
        assert "exists" in bivy.run("sdk", "new", name, cwd=here, expect=2).stderr
    assert sorted(path.name for path in here.rglob("*")) == ["folder", "link"]


def test_a_failed_write_leaves_nothing(bivy, here):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    bivy.env |= NO_TEMPORARY_FILES
    result = bivy.run("sdk", "new", "acme", cwd=here, expect=2, preexec_fn=small_files)
    assert "cannot write ./acme: File too large" in result.stderr
    assert os.listdir(here) == []


def test_the_name_of_another_provider_is_warned_of(bivy, here):
    assert "is also called eks" in bivy.run("sdk", "new", "eks", cwd=here).stderr
