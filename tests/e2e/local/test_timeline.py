"""`timeline`, and the trace that has the same spans. Unit tests cover the critical path's rules."""

import http.server
import json
import subprocess
import threading
import xml.etree.ElementTree as ElementTree

import pytest

from harness import timestamp
from local.documents import BROKEN, resource, write

SLOW = {
    "name": "slow",
    "command": ["sh", "-c", "sleep 0.5; echo up; exec sleep 600"],
    "readyText": "up",
}
HOOKS = {"postCreate": [{"name": "seed", "command": ["true"]}]}
DOCUMENT = resource("env", {"files": {"<a>&.txt": ""}, "processes": [SLOW]}, hooks=HOOKS)

PARSE_AS_OTLP = """
import sys
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
request = Parse(sys.stdin.read(), ExportTraceServiceRequest())
print(len(request.resource_spans[0].scope_spans[0].spans))
"""


class Collector(http.server.HTTPServer):
    def __init__(self):
        self.requests, self.status = [], 200
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def spans(self):
        bodies = [json.loads(body) for _, _, body in self.requests]
        return [
            span for body in bodies for span in body["resourceSpans"][0]["scopeSpans"][0]["spans"]
        ]


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append((self.path, self.headers, body))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(bivy):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        bivy.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = server.url + "/"
        yield server
        server.shutdown()


def live_and_end(bivy):
    bivy.run("create", "-f", write(bivy, DOCUMENT))
    bivy.run("destroy", "env")


def test_it_draws_the_create_and_the_destroy_after_the_resource_has_gone(bivy):
    live_and_end(bivy)
    create, destroy = bivy.json("timeline", "env")
    assert (create["work"], destroy["work"], destroy["ending"]) == ("create", "destroy", "done")
    path = [span["name"] for span in create["spans"] if span["critical"]]
    assert path == ["directory", "file/<a>&.txt", "process/slow", "seed"]
    slow = create["spans"][2]
    assert timestamp(slow["end"]) - timestamp(slow["start"]) >= 0.5

    text = bivy.run("timeline").stdout
    assert "env: create took" in text
    assert "env: destroy took" in text
    assert "* hook seed" in text
    picture = ElementTree.fromstring(bivy.run("timeline", "env", "-o", "svg").stdout)
    assert {"file/<a>&.txt", "hook seed"} <= {each.text for each in picture.iter()}


def test_a_failure_is_drawn_where_it_happened(bivy):
    bivy.run("create", "-f", write(bivy, resource("env", {"processes": [BROKEN]})), expect=1)
    lines = bivy.run("timeline", "env").stdout.splitlines()
    assert lines[0].startswith("env: create failed after")
    assert "no luck" in lines[1]
    assert [line.split()[1] for line in lines if line.endswith("█ failed")] == ["process/broken"]


def test_the_work_goes_out_as_the_trace_that_timeline_sends(bivy, collector, ci_lab):
    bivy.env["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Bearer%20abcdefgh, x-team=a"
    live_and_end(bivy)
    spans = collector.spans()
    assert len({span["traceId"] for span in spans}) == 1
    roots = {span["spanId"]: span["name"] for span in spans if "parentSpanId" not in span}
    assert list(roots.values()) == ["env: create", "env: destroy"]
    assert {
        (roots[span["parentSpanId"]], span["name"]) for span in spans if "parentSpanId" in span
    } > {
        ("env: create", "create process/slow"),
        ("env: create", "hook seed"),
        ("env: destroy", "destroy directory"),
    }

    collector.requests.clear()
    bivy.run("timeline", "env")
    assert collector.spans() == spans
    ((path, headers, body),) = collector.requests
    assert (path, headers["Authorization"], headers["x-team"]) == (
        "/v1/traces",
        "Bearer abcdefgh",
        "a",
    )
    parsed = subprocess.check_output(
        [ci_lab / "bin/python", "-c", PARSE_AS_OTLP], input=body, text=True
    )
    assert int(parsed) == len(spans)


def test_a_trace_joins_that_of_the_job_and_shows_each_failed_try(bivy, collector):
    bivy.env["TRACEPARENT"] = f"00-{'a' * 32}-{'b' * 16}-01"
    manifest = write(bivy, resource("env", {"processes": [BROKEN]}))
    bivy.run("run", "-f", manifest, "--retries=1", "--", "true", expect=125)
    creates = [span for span in collector.spans() if span["name"] == "env: create"]
    assert [(span["traceId"], span["parentSpanId"]) for span in creates] == [
        ("a" * 32, "b" * 16)
    ] * 2
    assert all("no luck" in span["status"]["message"] for span in creates)


def test_a_collector_that_fails_is_only_a_warning(bivy, collector):
    collector.status = 503
    done = bivy.run("create", "-f", write(bivy, resource("env")))
    assert "warning: cannot send the trace: the collector answered with HTTP 503" in done.stderr
