import subprocess

import pytest

from bivyd import Daemon


@pytest.fixture
def daemon(bivy):
    """Not started yet."""
    with Daemon(bivy) as each:
        yield each


@pytest.fixture
def client(daemon):
    return daemon.start().client()


@pytest.fixture
def issue(bivy):
    """Makes NAME.crt and NAME.key, signed by the authority of that name or else by themselves."""

    def make(name, authority=None, alternative=None):
        argv = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        argv += ["-nodes", "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        argv += ["-CA", f"{authority}.crt", "-CAkey", f"{authority}.key"] if authority else []
        argv += ["-addext", f"subjectAltName={alternative}"] if alternative else []
        subprocess.run(argv, cwd=bivy.folder, check=True, capture_output=True)
        return [(bivy.folder / f"{name}.{suffix}").read_bytes() for suffix in ("key", "crt")]

    return make
