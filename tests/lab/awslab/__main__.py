"""Serves the lab until interrupted, and prints the exports that point a client at it."""

import argparse
import contextlib
import shlex
import signal
import sys

from awslab import Moto, Proxy, Strict
from awslab.clients import aws_variables


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m awslab", description=__doc__)
    parser.add_argument("--plain", action="store_true", help="serve bare moto, with no proxy")
    plain = parser.parse_args().plain

    # Blocked before any thread starts, so that only sigwait sees them.
    stop = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)
    with contextlib.ExitStack() as stack:
        endpoint = stack.enter_context(Moto()).endpoint
        violations: list[str] = []
        if not plain:
            # Given an endpoint, the AWS CLI and SDKs sign IAM calls for the user's region.
            proxy = stack.enter_context(Proxy(endpoint, Strict(global_iam=False)))
            endpoint, violations = proxy.endpoint, proxy.violations
        for name, value in aws_variables(endpoint).items():
            print(f"export {name}={shlex.quote(value)}")
        print("# Serving until Ctrl-C.", flush=True)
        signal.sigwait(stop)
    for violation in violations:
        print(f"violation: {violation}", file=sys.stderr)


if __name__ == "__main__":
    main()
