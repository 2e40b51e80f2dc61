"""The loader and the host's services, through plugins made for the purpose."""

import contextlib
import http.server
import shutil
import ssl
import subprocess
import threading

import pytest

from harness import BUILD
from local.documents import resource, write

PLUGINS = BUILD / "tests" / "plugins"


@pytest.fixture(autouse=True)
def _find_test_plugins(bivy):
    bivy.env["BIVY_PLUGIN_PATH"] = str(PLUGINS)


def probe(bivy, *requests, **options):
    manifest = write(bivy, resource("env", {"requests": requests}, provider="probe"))
    return bivy.run("create", "-f", manifest, "-v", **options)


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("locl", 'did you mean "local"'),
        ("text", "not a shared library"),
        ("nameless", "does not export bivy_plugin_init"),
        ("future", "built for ABI version 2, and this bivy has version 1"),
        ("short", "lacks a verb"),
        ("garbled", "malformed reply"),
        ("renamed", "its file must be probe.so"),
        ("probe", "threw an exception: no plan"),
    ],
)
def test_a_broken_plugin_is_explained_and_troubles_no_other(bivy, provider, message):
    folder = bivy.write("not a library\n", "plugins/text.so").parent
    shutil.copy(PLUGINS / "probe.so", folder / "renamed.so")
    manifest = write(bivy, resource("env", {"planThrows": True}, provider=provider))
    assert message in bivy.run("create", "-f", manifest, "--plugin-dir", folder, expect=2).stderr

    bivy.run("create", "-f", write(bivy, resource("env")), "--plugin-dir", folder)
    listed = {plugin["name"]: plugin for plugin in bivy.json("plugins", "--plugin-dir", folder)}
    assert "error" in listed["text"]
    assert "error" not in listed["local"]


def test_destroy_without_the_plugin_keeps_the_record(bivy):
    probe(bivy, {})
    without = {"BIVY_PLUGIN_PATH": None}
    assert "probe.so" in bivy.run("destroy", "env", env=without, expect=3).stderr
    bivy.run("destroy", "env")


def test_an_exception_in_create_fails_it_and_quotes_no_secret(bivy):
    result = probe(bivy, {"throws": True, "password": "correct horse"}, expect=1)
    assert "threw an exception: boom [secret]" in result.stderr
    assert "correct horse" not in result.stderr + bivy.run("events", "env").stdout


def test_secrets_stay_out_of_logs_and_are_shown_only_on_request(bivy):
    assert "using the password [secret]" in probe(bivy, {"password": "correct horse"}).stderr
    for form in ("text", "json", "env"):
        assert "correct horse" not in bivy.run("outputs", "env", "-o", form).stdout
        assert "correct horse" not in bivy.run("status", "env", "-o", "json").stdout
        assert "correct horse" in bivy.run("outputs", "env", "-o", form, "--show-secrets").stdout


def test_a_variable_inside_a_secret_is_secret_too(bivy):
    config = {"requests": [{"password": "token=${var.token}"}]}
    document = resource("env", config, provider="probe", vars={"token": "correct horse"})
    assert (
        "correct horse" not in bivy.run("create", "-f", write(bivy, document), "-o", "json").stdout
    )


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.seen.append((self.path, self.client_address[1]))
        if self.path == "/hang":
            self.server.finished.wait()
        if self.path in ("/drop", "/hang"):
            self.close_connection = True
            return
        body = b"x" * (33 << 20) if self.path == "/huge" else b"fine"
        self.send_response(307 if self.path == "/moved" else 200)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as instance:
        instance.seen, instance.finished = [], threading.Event()
        instance.url = f"http://127.0.0.1:{instance.server_port}"
        threading.Thread(target=instance.serve_forever, args=(0.02,), daemon=True).start()
        yield instance
        instance.finished.set()
        instance.shutdown()


def test_a_connection_is_reused_and_a_redirect_is_not_followed(bivy, server):
    errors = probe(bivy, {"url": f"{server.url}/a?key=hush"}, {"url": f"{server.url}/moved"}).stderr
    paths, ports = zip(*server.seen, strict=True)
    assert paths == ("/a?key=hush", "/moved")
    assert ports[0] == ports[1]
    assert not [line for line in errors.splitlines() if "debug" in line and "hush" in line]


def test_a_mutation_is_not_resent_when_a_reused_connection_closes(bivy, server):
    result = probe(bivy, {"url": f"{server.url}/a"}, {"url": f"{server.url}/drop"}, expect=1)
    assert [path for path, _ in server.seen] == ["/a", "/drop"]
    assert "[in doubt]" in result.stderr


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        ("/hang", {"timeout": "1s"}, "[in doubt]"),
        ("/hang", {"timeout": "1s", "mutating": False}, "[no effect]"),
        ("/huge", {}, "the reply is too large [in doubt]"),
        ("/a", {"header": "a\r\nX-Evil: b"}, "contains a line break [no effect]"),
        ("/a", {"fromStatus": True}, "only create, destroy and retag may send"),
    ],
)
def test_the_host_bounds_a_request(bivy, server, path, fields, message):
    assert message in probe(bivy, {"url": server.url + path, **fields}, expect=1).stderr
    assert "/a" not in dict(server.seen)


def test_only_http_is_spoken(bivy):
    probe(bivy, {"url": f"file://{bivy.write('private')}"}, expect=1)


def test_the_proxy_variables_are_obeyed(bivy, server):
    target = f"{server.url}/a"
    probe(bivy, {"url": target}, env={"http_proxy": server.url})
    bivy.run("destroy", "env")
    probe(bivy, {"url": target}, env={"http_proxy": server.url, "no_proxy": "127.0.0.1"})
    assert [path for path, _ in server.seen] == [target, "/a"]


def test_tls_is_verified(bivy, server):
    pem = bivy.folder / "server.pem"
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *options.split(), "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server.socket = context.wrap_socket(server.socket, server_side=True)

    request = {"url": server.url.replace("http", "https")}
    assert "certificate" in probe(bivy, request, expect=1).stderr
    assert server.seen == []
    probe(bivy, request, env={"SSL_CERT_FILE": str(pem)})
    assert bivy.json("outputs", "env") == {"body": "fine"}
