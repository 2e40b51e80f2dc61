"""An OpenID Connect issuer on loopback. It signs with `cryptography`, which bivyd does not use."""

import base64
import functools
import json
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

Json = dict[str, Any]

AUDIENCE = "https://bivy.example.com"
REPOSITORY = "acme/widgets"
SUBJECT = f"repo:{REPOSITORY}:ref:refs/heads/main"
DISCOVERY = "/.well-known/openid-configuration"

_HASHES = {"256": hashes.SHA256(), "384": hashes.SHA384(), "512": hashes.SHA512()}
_CURVES = {"256": ec.SECP256R1(), "384": ec.SECP384R1(), "512": ec.SECP521R1()}


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def encode(header: Json, claims: Any, sign: Callable[[bytes], bytes]) -> str:
    text = ".".join(base64url(json.dumps(part).encode()) for part in (header, claims))
    return f"{text}.{base64url(sign(text.encode()))}"


def _bytes(number: int, bits: int) -> bytes:
    return number.to_bytes((bits + 7) // 8)


def _present(members: Json) -> Json:
    return {name: value for name, value in members.items() if value is not None}


@functools.cache
def _rsa_key(name: str, bits: int) -> rsa.RSAPrivateKey:
    """Makes one key for each name, since that is slow."""
    return rsa.generate_private_key(65537, bits)


@dataclass
class Key:
    name: str
    algorithm: str
    private: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

    @classmethod
    def make(cls, name: str, algorithm: str = "RS256", bits: int = 2048) -> Self:
        if algorithm.startswith("ES"):
            return cls(name, algorithm, ec.generate_private_key(_CURVES[algorithm[2:]]))
        return cls(name, algorithm, _rsa_key(name, bits))

    def jwk(self) -> Json:
        public, bits = self.private.public_key().public_numbers(), self.private.key_size
        if isinstance(public, rsa.RSAPublicNumbers):
            members = {"kty": "RSA", "n": base64url(_bytes(public.n, bits)), "e": "AQAB"}
        else:
            x, y = (base64url(_bytes(number, bits)) for number in (public.x, public.y))
            members = {"kty": "EC", "crv": f"P-{bits}", "x": x, "y": y}
        return {"kid": self.name, "alg": self.algorithm, "use": "sig", **members}

    def sign(self, data: bytes) -> bytes:
        digest = _HASHES[self.algorithm[2:]]
        if isinstance(self.private, ec.EllipticCurvePrivateKey):
            pair = utils.decode_dss_signature(self.private.sign(data, ec.ECDSA(digest)))
            return b"".join(_bytes(number, self.private.key_size) for number in pair)
        pss = padding.PSS(padding.MGF1(digest), digest.digest_size)
        scheme = pss if self.algorithm.startswith("PS") else padding.PKCS1v15()
        return self.private.sign(data, scheme, digest)


class Issuer:
    """Serves while its context is open. A test may change its attributes at any time."""

    def __init__(self, tls: ssl.SSLContext | None = None, path: str = "") -> None:
        self.key = Key.make("first")
        self.published = [self.key.jwk()]
        self.status = 200
        self.answering = threading.Event()
        """While this is clear, requests hang."""
        self.answering.set()
        self.requests: list[str] = []
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                issuer.requests.append(self.path)
                issuer.answering.wait()
                pages = {
                    path.rstrip("/") + DISCOVERY: issuer.discovery,
                    "/keys": {"keys": issuer.published},
                }
                self.send_response(issuer.status if self.path in pages else 404)
                body = json.dumps(pages.get(self.path)).encode()
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.url = origin + path
        self.discovery = {"issuer": self.url, "jwks_uri": f"{origin}/keys"}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def rule(self, **claims: Any) -> Json:
        """Returns an item for an account's `oidc`. With no arguments, it matches `token()`."""
        claims = claims or {"repository": REPOSITORY}
        return {"issuer": self.url, "audience": AUDIENCE, "claims": claims}

    def claims(self, **changes: Any) -> Json:
        """Returns the claims of a GitHub Actions job. A change to None removes a claim."""
        now = int(time.time())
        times = {"iat": now, "nbf": now - 5, "exp": now + 3600}
        job = {"sub": SUBJECT, "repository": REPOSITORY, "ref": "refs/heads/main"}
        return _present({"iss": self.url, "aud": AUDIENCE, **times, **job, **changes})

    def token(
        self, key: Key | None = None, header: Mapping[str, Any] | None = None, **changes: Any
    ) -> str:
        key = key or self.key
        parameters = {"typ": "JWT", "alg": key.algorithm, "kid": key.name, **(header or {})}
        return encode(_present(parameters), self.claims(**changes), key.sign)
