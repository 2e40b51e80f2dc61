"""Plugins that were built long ago keep working, and none leaks a symbol."""

import hashlib
import re

from harness import BUILD, EXAMPLES, REPOSITORY
from sdk.tools import exported_symbols, run

FROZEN = REPOSITORY / "tests" / "plugins" / "abi_1"
CURRENT = REPOSITORY / "sdk" / "protocol" / "include"
MANIFEST = EXAMPLES / "c-plugin" / "manifest.yaml"


def test_the_frozen_header_is_as_version_1_had_it():
    digest = hashlib.sha256((FROZEN / "bivy" / "abi.h").read_bytes()).hexdigest()
    assert digest == "7912f9831c261a863d14892888dbcb064c56f877f68fc3e39ecdfb3082996e95"


def test_every_member_and_constant_of_version_1_is_where_it_was(tmp_path):
    header = re.sub(r"/\*.*?\*/", "", (FROZEN / "bivy" / "abi.h").read_text(), flags=re.DOTALL)
    facts = re.findall(r"#define (BIVY_\w+) \d", header)
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", header, re.DOTALL):
        for declaration in body.split(";")[:-1]:
            member = re.search(r"\(\*(\w+)\)|(\w+)$", declaration)
            member = member[1] or member[2]
            facts += [f"offsetof({name}, {member})", f"sizeof((({name}*)0)->{member})"]
    assert "offsetof(bivy_host, cancelled)" in facts
    # Only the two tables may grow.
    facts += ["sizeof(bivy_bytes)", "sizeof(bivy_buffer)"]

    prints = "".join(f'printf("{fact} %d\\n", (int){fact});' for fact in facts)
    includes = "".join(f"#include <{name}.h>\n" for name in ("bivy/abi", "stddef", "stdio"))
    (tmp_path / "layout.c").write_text(f"{includes}int main(void) {{{prints}}}\n")

    def layout(include):
        strict = ("-std=c99", "-pedantic-errors")
        run("cc", *strict, "-I", include, "layout.c", "-o", "layout", cwd=tmp_path)
        return run("./layout", cwd=tmp_path)

    assert layout(CURRENT) == layout(FROZEN)


def test_a_plugin_built_against_version_1_serves_every_verb(bivy, cloud):
    bivy.env["BIVY_PLUGIN_PATH"] = str(BUILD / "tests" / "plugins")
    bivy.run("create", "-f", MANIFEST, "--label", "job=7")
    [network] = cloud.listing("networks")
    assert bivy.json("outputs", "net") == {"networkId": network["id"]}

    bivy.run("extend", "net", "--ttl", "5h")
    [extended] = cloud.listing("networks")
    assert extended["mark"]["terms"]["expires"] > network["mark"]["terms"]["expires"]

    bivy.run("sweep", "--provider", "toy", "-l", "job=7", "--delete", "--state", "elsewhere")
    assert cloud.census() == (0, 0)
    bivy.run("destroy", "net")


def test_each_plugin_exports_exactly_one_symbol(bivy):
    plugins = [plugin["path"] for plugin in bivy.json("plugins")]
    assert len(plugins) >= 4
    for plugin in [*plugins, BUILD / "tests" / "plugins" / "toy.so"]:
        assert exported_symbols(plugin, bivy.folder) == ["bivy_plugin_init"], plugin
