"""Has bivyd create an environment, runs a test in it, and has it destroyed.

    PYTHONPATH=build/stubs/python python3 examples/orchestrator.py ADDRESS MANIFEST COMMAND…

The command finds the outputs in $OUTPUTS, as JSON by resource. If this script is killed, the ttl
still ends the environment.
"""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Any

import grpc
from bivy.v1alpha1 import provisioner_pb2 as api
from bivy.v1alpha1 import provisioner_pb2_grpc as rpc
from bivy.v1alpha1 import resource_pb2 as model
from google.protobuf.json_format import MessageToDict


def call(method: Any, request: Any) -> Any:
    """A request id or a uid makes each of these calls safe to repeat."""
    while True:
        try:
            return method(request, wait_for_ready=True)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(1)


def wait(bivy: Any, who: dict[str, str], *phases: int) -> Any:
    """Follows one resource until it has one of the phases, through restarts of the server."""
    request = api.WatchRequest(**who)
    while True:
        try:
            for message in bivy.Watch(request, wait_for_ready=True):
                event = model.EventType.Name(message.event.type).removeprefix("EVENT_TYPE_")
                print(f"{who['name']}: {event.lower()} {message.event.message}", file=sys.stderr)
                request.revision = message.event.revision
                if message.resource.status.phase in phases:
                    return message.resource
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(1)


def main(address: str, manifest: str, *command: str) -> int:
    bivy = rpc.ProvisionerStub(grpc.insecure_channel(address))
    request = api.CreateRequest(
        manifest=Path(manifest).read_text(encoding="utf-8"),
        request_id=str(uuid.uuid4()),
        ttl={"seconds": 2 * 3600},
    )
    resources = [
        {"name": each.metadata.name, "uid": each.metadata.uid}
        for each in call(bivy.Create, request).resources
    ]
    gone = (model.PHASE_DESTROYED, model.PHASE_RELEASED)
    try:
        outputs = {}
        for who in resources:
            status = wait(bivy, who, model.PHASE_READY, model.PHASE_FAILED, *gone).status
            if status.phase != model.PHASE_READY:
                sys.exit(f"{who['name']} failed: {status.failure.message}")
            answer = call(bivy.GetOutputs, api.GetOutputsRequest(**who, show_secrets=True))
            outputs[who["name"]] = MessageToDict(answer.outputs)
        return subprocess.call(command, env={**os.environ, "OUTPUTS": json.dumps(outputs)})
    finally:
        for who in resources:
            call(bivy.Destroy, api.DestroyRequest(**who, cascade=True))
        # An orchestrator could walk away here: the destroys are durable.
        for who in resources:
            wait(bivy, who, *gone)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
