"""An author's way from the packages to a verified provider, by the documents' own commands."""

import shutil

import pytest

from sdk.tools import exported_symbols, follow

PASSED = "0 failed, 0 skipped, 0 not run; nothing is left"


def test_the_guide_ends_with_a_verified_provider(guided, tmp_path):
    output = (guided / "output").read_text()
    assert "The CXX compiler identification is GNU" in output
    assert "100% tests passed, 0 tests failed out of 3" in output
    assert output.count(PASSED) == 2
    assert "FAILED  demo: denials: rule deniedIsNotAbsent" in output
    assert "flavor (one of small, large)" in output
    assert exported_symbols(guided / "acme/build/acme.so", tmp_path) == ["bivy_plugin_init"]


@pytest.mark.uses_clang
def test_a_new_project_follows_its_readme_with_clang(bivy, usr):
    bivy.run("sdk", "new", "my-cloud")
    project = bivy.folder / "my-cloud"
    output = follow(project / "README.md", project, bivy.env | {"CXX": "clang++-19"})
    assert "The CXX compiler identification is Clang" in output
    assert "100% tests passed, 0 tests failed out of 3" in output
    assert PASSED in output
    assert exported_symbols(project / "build/my-cloud.so", bivy.folder) == ["bivy_plugin_init"]


def test_the_c_example_follows_its_readme(bivy, usr):
    project = shutil.copytree(usr / "share/doc/bivy/examples/c-plugin", bivy.folder / "project")
    assert PASSED in follow(project / "README.md", project, bivy.env)
    assert exported_symbols(project / "build/toy.so", bivy.folder) == ["bivy_plugin_init"]
