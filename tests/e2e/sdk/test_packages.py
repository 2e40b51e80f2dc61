"""The Debian packages and `cmake --install`, unpacked under a temporary root."""

import re
import shutil

import pytest

from harness import BUILD, EXAMPLES, REPOSITORY, Process, wait_until
from sdk.tools import run

NAMES = ("bivy", "bivy-server", "libbivy-dev")


def package_file(packages, name):
    [file] = packages.glob(f"{name}_*.deb")
    return file


def dependencies(packages, name, cwd):
    field = run("dpkg-deb", "--field", package_file(packages, name), "Depends", cwd=cwd)
    return {choice.split()[0] for choice in re.split("[,|]", field)}


def contents(packages, name, cwd):
    listing = run("dpkg-deb", "--contents", package_file(packages, name), cwd=cwd)
    rows = [line.split() for line in listing.splitlines()]
    assert {row[1] for row in rows} == {"root/root"}
    return {row[5].removeprefix("./usr/") for row in rows if not row[0].startswith("d")}


def owners(libraries, cwd):
    """The installed packages that have these libraries, in /lib or /usr/lib."""
    folder = "*/lib/" + run("cc", "-print-multiarch", cwd=cwd).strip()
    found = run("dpkg", "--search", *(f"{folder}/{name}" for name in libraries), cwd=cwd)
    return {line.split(":")[0] for line in found.splitlines()}


@pytest.mark.uses_bivyd
def test_each_package_has_its_files_and_no_others(bivy, packages):
    files = {name: contents(packages, name, bivy.folder) for name in NAMES}
    plugins = {f"lib/bivy/plugins/{plugin['name']}.so" for plugin in bivy.json("plugins")}
    assert {file for file in files["bivy"] if not file.startswith("share/")} == {
        "bin/bivy",
        "libexec/bivy/bivy-client",
        "libexec/bivy/bivy-supervisor",
        *plugins,
    }
    assert files["bivy"] > {
        "share/man/man1/bivy.1.gz",
        "share/bash-completion/completions/bivy",
        "share/zsh/vendor-completions/_bivy",
        "share/fish/vendor_completions.d/bivy.fish",
        "share/bivy/manifest.schema.json",
    }
    assert files["bivy-server"] > {
        "bin/bivyd",
        "bin/bivy-kube",
        "lib/systemd/system/bivyd.service",
        "share/bivy/proto/bivy/v1alpha1/provisioner.proto",
    }
    assert files["libbivy-dev"] > {"include/bivy/abi.h", "lib/cmake/bivy/bivy-config.cmake"}
    for name in NAMES:
        assert f"share/doc/{name}/copyright" in files[name]
    assert sum(map(len, files.values())) == len(set().union(*files.values()))


@pytest.mark.parametrize("name", NAMES)
def test_a_package_depends_on_each_library_that_it_links(packages, name, tmp_path):
    linked = set()
    for file in contents(packages, name, tmp_path):
        path = packages / "root" / "usr" / file
        if path.read_bytes().startswith(b"\x7fELF"):
            dynamic = run("objdump", "--private-headers", path, cwd=tmp_path)
            assert "RUNPATH" not in dynamic
            linked.update(re.findall(r"NEEDED +(\S+)", dynamic))
    declared = dependencies(packages, name, tmp_path)
    assert name == "bivy" or "bivy" in declared
    # A library may be asked for by a longer, virtual name, such as libspdlog1.10-fmt9.
    for needed in owners(linked, tmp_path) if linked else ():
        assert any(each.startswith(needed) for each in declared), needed


def test_the_packages_run_the_local_example_from_where_they_are_unpacked(bivy, usr):
    assert {plugin["path"].startswith(str(usr)) for plugin in bivy.json("plugins")} == {True}
    manifest = usr / "share" / "doc" / "bivy" / "examples" / "local.yaml"
    fetch = (
        'exec 3<>"/dev/tcp/127.0.0.1/$BIVY_WEB_HTTP_PORT"; echo -e "GET /\\r\\n\\r" >&3; cat <&3'
    )
    assert bivy.run("run", "-f", manifest, "--", "bash", "-c", fetch).stdout.endswith("hello")


def test_the_unit_is_valid_and_hardened(usr, tmp_path):
    unit = usr / "lib" / "systemd" / "system" / "bivyd.service"
    # systemd's own scale, times ten: a unit with no hardening gets 96.
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", unit, cwd=tmp_path)


@pytest.mark.uses_bivyd
def test_the_units_command_serves_and_stops_cleanly(bivy, usr):
    unit = (usr / "lib/systemd/system/bivyd.service").read_text()
    (command,) = re.findall(r"^ExecStart=(.*)", unit, re.M)
    env = bivy.env | {"STATE_DIRECTORY": str(bivy.state), "BIVYD_LISTEN": "127.0.0.1:0"}
    with Process(["sh", "-c", f"exec {command}"], bivy.folder / "unit", env=env) as server:
        try:
            wait_until(lambda: '"listening"' in server.log or server.poll() is not None)
        finally:
            server.terminate()
        server.finish(expect=0)
    assert (bivy.state / "bivy.db").exists()


@pytest.mark.uses_bivyd
def test_the_servers_manual_has_every_flag(usr, tmp_path):
    page = run("mandoc", "-Tascii", "-Werror", usr / "share/man/man8/bivyd.8.gz", cwd=tmp_path)
    usage = run(usr / "bin/bivyd", "--help", cwd=tmp_path)
    flags = re.compile(r"--[a-z-]+")
    assert set(flags.findall(re.sub(".\b", "", page))) == set(flags.findall(usage))


def test_installing_the_server_makes_its_user_and_purging_keeps_the_store(packages, tmp_path):
    root = tmp_path / "root"
    for folder in ("var/lib/dpkg", "var/lib/bivyd", "etc"):
        (root / folder).mkdir(parents=True)
    (root / "var/lib/bivyd/bivy.db").touch()
    dpkg = ("fakeroot", "dpkg", f"--root={root}", f"--log={tmp_path}/log")
    dpkg += ("--force-script-chrootless", "--force-depends", "--force-bad-path")

    run(*dpkg, "--install", package_file(packages, "bivy-server"), cwd=tmp_path)
    assert re.search(
        r"^bivyd:.*:/var/lib/bivyd:.*nologin$", (root / "etc/passwd").read_text(), re.M
    )
    assert not (root / "etc/systemd").exists()

    run(*dpkg, "--purge", "bivy-server", cwd=tmp_path)
    assert not (root / "usr").exists()
    assert (root / "var/lib/bivyd/bivy.db").exists()


def test_an_install_from_source_can_be_moved_and_builds_the_c_example(bivy, cloud, tmp_path):
    for component in ("bivy", "dev"):
        options = ("--prefix", tmp_path / "first", "--component", component)
        run("cmake", "--install", BUILD, *options, cwd=tmp_path)
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    for file in (prefix / "lib" / "cmake" / "bivy").iterdir():
        assert str(REPOSITORY) not in file.read_text()

    project = shutil.copytree(EXAMPLES / "c-plugin", tmp_path / "project")
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=project)
    run("cmake", "--build", "build", cwd=project)
    create = ("create", "-f", "manifest.yaml", "--plugin-dir", "build")
    run(prefix / "bin" / "bivy", *create, cwd=project, env=bivy.env)
    assert cloud.census() == (1, 0)


def test_every_header_and_library_of_the_sdk_serves_outside_the_checkout(bivy, usr):
    include = usr / "include"
    headers = sorted(file.relative_to(include) for file in include.rglob("*.h*"))
    bivy.write("".join(f"#include <{header}>\n" for header in headers), "all.cpp")
    project = """
        cmake_minimum_required(VERSION 3.25)
        project(all LANGUAGES CXX)
        find_package(bivy REQUIRED)
        add_library(whole SHARED all.cpp)
        target_link_options(whole PRIVATE LINKER:-z,defs)
        foreach(library sdk aws openstack kube yaml)
          target_link_libraries(whole PRIVATE bivy::${library})
          set_property(TARGET whole PROPERTY LINK_LIBRARY_OVERRIDE_bivy::${library} WHOLE_ARCHIVE)
        endforeach()
        """
    bivy.write(project, "CMakeLists.txt")
    run("cmake", "-B", "build", cwd=bivy.folder, env=bivy.env)
    run("cmake", "--build", "build", cwd=bivy.folder, env=bivy.env)
    symbols = run("nm", "--demangle", "--defined-only", "build/libwhole.so", cwd=bivy.folder)
    for client in ("aws", "openstack", "kube"):
        assert f"bivy::{client}::Client::" in symbols
