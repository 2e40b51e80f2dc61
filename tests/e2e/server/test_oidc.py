"""Logging in with the OIDC token of a CI job."""

import hashlib
import hmac
import json
import re
import ssl
import time

import grpc
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from bivyd import Refused, slow
from harness import REPOSITORY, wait_until
from oidc_issuer import AUDIENCE, DISCOVERY, SUBJECT, Issuer, Key, base64url, encode

STATIC = "static.token.value"


@pytest.fixture
def issuer():
    with Issuer() as each:
        yield each


@pytest.fixture
def serve(daemon, bivy):
    """Starts bivyd with the account `static`, and an account for each list of rules."""

    def start(config=None, **rules):
        accounts = [{"name": name, "oidc": each} for name, each in rules.items()]
        accounts += [
            {"name": "static", "tokenSha256": [hashlib.sha256(STATIC.encode()).hexdigest()]}
        ]
        daemon.start("--config", bivy.write(json.dumps({"accounts": accounts, **(config or {})})))

    return start


@pytest.fixture
def ask(daemon):
    """Returns "OK", or the refusal. It checks that the token shows in no refusal and no log."""

    def call(token):
        client = daemon.client(token)
        try:
            client.List()
            answer = "OK"
        except Refused as refusal:
            answer = str(refusal)
        client.channel.close()
        for part in token.split("."):
            assert len(part) < 16 or part not in answer + daemon.process.log
        return answer

    return call


@pytest.fixture
def settled(ask):
    """Repeats the call while it is UNAVAILABLE, as a client does."""

    def call(token):
        return wait_until(lambda: "UNAVAILABLE" not in (answer := ask(token)) and answer)

    return call


def create(client, name):
    """Returns the namespace of the new resource."""
    return client.Create(resources=[slow(name)])["resources"][0]["metadata"]["namespace"]


def refused(why):
    return f"UNAUTHENTICATED: the OIDC token is refused: {why}"


def test_a_job_logs_in_and_the_audit_log_names_it(serve, issuer, daemon, settled):
    serve(ci=[issuer.rule()])
    token = issuer.token()
    assert settled(token) == "OK"
    job = daemon.client(token)
    assert create(job, "x") == "ci"
    assert next(job.watch(revision=0)).resource.metadata.name == "x"
    create(daemon.client(STATIC), "y")
    audit = [(line["account"], line.get("subject")) for line in daemon.log() if "audit" in line]
    assert audit == [("ci", SUBJECT), ("static", None)]
    assert issuer.requests == [DISCOVERY, "/keys"]
    daemon.stop()
    assert token.split(".")[2] not in daemon.process.log


def test_each_asymmetric_algorithm_is_checked(serve, issuer, settled):
    names = [family + size for family in ("RS", "PS", "ES") for size in ("256", "384", "512")]
    keys = [Key(name, name, Key.make("first", name).private) for name in names]
    issuer.published = [key.jwk() for key in keys]
    serve(ci=[issuer.rule()])
    for key in keys:
        assert settled(issuer.token(key)) == "OK"
        assert settled(issuer.token(key, {"kid": None})) == "OK"
        forger = Key(key.name, key.algorithm, Key.make("other", key.algorithm).private)
        assert settled(issuer.token(forger)) == refused("its signature is wrong")


def test_a_token_that_the_issuer_did_not_sign_is_refused(serve, issuer, settled):
    serve(ci=[issuer.rule()])
    header, claims, signature = issuer.token().split(".")
    other = Key.make("other")
    for token in (
        f"{header}.{claims}.",
        f"{header}.{claims}.{signature[:-6]}",
        f"{header}.{claims}.{issuer.token(repository='evil/fork').split('.')[2]}",
        issuer.token(other, {"kid": None, "jwk": other.jwk()}),
        issuer.token(Key.make("first", "ES256")),
        issuer.token(Key.make("first", "PS256")),  # The key is published for RS256 alone.
    ):
        assert settled(token) == refused("its signature is wrong")

    public = issuer.key.private.public_key()
    pem = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    for algorithm, sign in [
        ("none", lambda _: b""),
        ("HS256", lambda text: hmac.digest(pem, text, "sha256")),
    ]:
        token = encode({"alg": algorithm, "kid": "first"}, issuer.claims(), sign)
        assert settled(token) == refused("it is not signed with RSA or ECDSA")


def test_unfit_keys_are_ignored(serve, issuer, settled):
    short, sealing = Key.make("short", bits=1024), Key.make("other")
    issuer.published[:0] = [
        short.jwk(),
        sealing.jwk() | {"use": "enc"},
        {"kty": "oct", "kid": "shared", "k": base64url(b"k" * 32)},
        {"kty": "OKP", "crv": "Ed25519", "x": base64url(b"x" * 32)},
        {"kty": "RSA", "n": "A===", "e": "AQAB"},
        {"kty": "EC", "crv": "P-256", "x": base64url(b"x" * 32), "y": base64url(b"y" * 32)},
        {"kty": "EC", "crv": "P-256", "kid": "empty"},
        {"kty": "RSA"},
        7,
    ]
    serve(ci=[issuer.rule()])
    assert settled(issuer.token()) == "OK"
    for key in (short, sealing):
        assert "does not publish the key" in settled(issuer.token(key, iat=1))
    for name in ("shared", "empty", None):
        token = issuer.token(Key.make("other", "ES256"), {"kid": name}, iat=1)
        assert settled(token).startswith("UNAUTHENTICATED")


def test_the_refusal_says_what_is_wrong_with_a_signed_token(serve, issuer, settled):
    serve(ci=[issuer.rule()])
    now = time.time()
    for changes, answer in [
        ({"exp": now - 1}, "OK"),
        ({"nbf": now + 30}, "OK"),
        ({"nbf": None, "iat": None, "sub": None, "exp": 1e300}, "OK"),
        ({"aud": ["other", AUDIENCE]}, "OK"),
        ({"exp": now - 61}, refused("it has expired")),
        ({"exp": None}, refused("it has no expiry")),
        ({"exp": "never"}, refused("it is not a well-formed JWT")),
        ({"nbf": now + 3000}, refused("it is not valid yet")),
        ({"iss": issuer.url + "/"}, refused("no account trusts its issuer")),
        ({"iss": None}, refused("no account trusts its issuer")),
        ({"aud": AUDIENCE + ".evil"}, refused("it is for another audience")),
        ({"aud": ["other"]}, refused("it is for another audience")),
        ({"aud": None}, refused("it is for another audience")),
        ({"header": {"crit": ["x"], "x": 1}}, refused("it needs an extension that bivyd lacks")),
    ]:
        assert settled(issuer.token(**changes)) == answer, changes


def test_malformed_tokens_are_refused(serve, issuer, ask):
    serve(ci=[issuer.rule()])
    header, claims, signature = issuer.token().split(".")
    deep = base64url(b"[" * 1500)
    for junk in ("", "A", "A===", "AAAAA===", "%", base64url(b"[]"), base64url(b"\xff{"), deep):
        for parts in ((junk, claims, signature), (header, junk, signature), (junk,) * 3):
            assert ask(".".join(parts)).startswith("UNAUTHENTICATED")
    assert ask(f"{header}.{claims}.A===").startswith("UNAUTHENTICATED: no account matches")
    assert ask(STATIC) == "OK"


def test_every_claim_of_a_rule_must_match(serve, issuer, settled):
    gitlab = issuer.rule(project_id=20, ref_protected=True, groups="ops")
    serve(ci=[issuer.rule(repository="acme/*", ref="refs/heads/main", actor="*"), gitlab])
    project = {"project_id": "20", "ref_protected": "true", "groups": ["dev", "ops"]}
    for claims in ({"actor": "a"}, project, project | {"project_id": 20, "ref_protected": True}):
        assert settled(issuer.token(**claims)) == "OK", claims
    for claims in (
        {},
        {"actor": {"name": "a"}},
        {"actor": "a", "repository": "evil/acme/widgets"},
        {"actor": "a", "repository": "ACME/widgets"},
        {"actor": "a", "ref": "refs/heads/main2"},
        {"actor": "a", "ref": "refs/heads/main\0x"},
        project | {"project_id": "200"},
        project | {"groups": []},
    ):
        assert settled(issuer.token(**claims)) == refused("no account has its claims"), claims


def test_the_first_account_that_matches_is_taken(serve, issuer, daemon, settled):
    release = issuer.rule(repository="acme/widgets", ref="refs/heads/main")
    serve(elsewhere=[release | {"audience": "other"}], release=[release], branches=[issuer.rule()])
    for ref, account in [("refs/heads/main", "release"), ("refs/heads/topic", "branches")]:
        token = issuer.token(ref=ref)
        assert settled(token) == "OK"
        assert create(daemon.client(token), "x") == account


def test_an_issuer_speaks_only_for_its_own_rules(serve, issuer, settled):
    with Issuer(path="/tenant/") as second:
        second.key = Key("first", "RS256", Key.make("other").private)
        second.published = [second.key.jwk()]
        serve(ci=[issuer.rule()], second=[second.rule(repository="second/project")])
        assert settled(second.token(repository="second/project")) == "OK"
        assert settled(second.token()) == refused("no account has its claims")
        assert settled(second.token(iss=issuer.url)) == refused("its signature is wrong")


def test_a_token_cannot_send_bivyd_to_another_server(serve, issuer, daemon, settled):
    serve(ci=[issuer.rule()])
    with Issuer() as stranger:
        key = Key.make("other")
        stranger.published = [key.jwk()]
        hints = dict.fromkeys(("jku", "x5u"), stranger.discovery["jwks_uri"])
        assert settled(stranger.token(key, hints)) == refused("no account trusts its issuer")
        assert "does not publish the key" in settled(issuer.token(key, hints, iat=1))
        daemon.stop()
        assert stranger.requests == []


def test_an_unknown_key_is_fetched_before_the_next_refresh(serve, issuer, ask, settled):
    # This period is longer than the patience of `settled`.
    serve({"oidcRefresh": "150s"}, ci=[issuer.rule()])
    assert settled(issuer.token()) == "OK"
    new = Key.make("other")
    issuer.published.append(new.jwk())
    token = issuer.token(new)
    assert ask(token).startswith("UNAVAILABLE")
    assert settled(token) == "OK"


def test_unknown_keys_cause_no_flood_of_fetches(serve, issuer, ask, settled):
    serve({"oidcRefresh": "1d"}, ci=[issuer.rule()])
    assert settled(issuer.token()) == "OK"
    for number in range(25):
        header = {"kid": str(number)}
        assert ask(issuer.token(header=header, iat=1)).startswith("UNAUTHENTICATED")
        assert ask(issuer.token(header=header)).startswith("UNAVAILABLE")
    assert issuer.requests == [DISCOVERY, "/keys"]


def test_a_withdrawn_key_stops_working(serve, issuer, settled):
    serve({"oidcRefresh": "1s"}, ci=[issuer.rule()])
    token = issuer.token(iat=1)
    assert settled(token) == "OK"
    issuer.published = []
    wait_until(lambda: "does not publish the key" in settled(token), interval=0.2)


def test_keys_are_not_used_after_a_long_outage(serve, issuer, ask, settled):
    serve({"oidcRefresh": "1s"}, ci=[issuer.rule()])
    token = issuer.token()
    assert settled(token) == "OK"
    issuer.answering.clear()
    wait_until(lambda: ask(token).startswith("UNAVAILABLE"), interval=0.5)
    issuer.answering.set()
    assert settled(token) == "OK"


def test_a_failed_fetch_keeps_the_keys(serve, issuer, daemon, ask, settled):
    serve({"oidcRefresh": "1m"}, ci=[issuer.rule()])
    assert settled(issuer.token()) == "OK"
    issuer.status = 503
    unknown = issuer.token(Key.make("other"))
    assert ask(unknown).startswith("UNAVAILABLE")
    wait_until(lambda: "status 503" in daemon.process.log)
    assert ask(unknown).startswith("UNAVAILABLE")
    assert ask(issuer.token()) == "OK"
    issuer.status = 200
    wait_until(lambda: "got the keys of an OIDC issuer again" in daemon.process.log)


def test_an_issuer_that_hangs_holds_up_nobody_else(serve, issuer, daemon, settled):
    issuer.answering.clear()
    with Issuer() as second:
        serve(ci=[issuer.rule()], second=[second.rule()])
        wait_until(lambda: issuer.requests)
        job = daemon.client(issuer.token())
        request = job.request("List")
        calls = [job.stub.List.future(request, metadata=job.metadata) for _ in range(50)]
        assert create(daemon.client(STATIC), "x") == "static"
        assert settled(second.token()) == "OK"
    assert {call.code() for call in calls} == {grpc.StatusCode.UNAVAILABLE}
    assert issuer.url not in calls[0].details()
    daemon.stop()


@pytest.fixture
def secure(bivy, issue):
    """An issuer on https, whose certificate is issuer.crt."""
    issue("issuer", alternative="IP:127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(bivy.folder / "issuer.crt", bivy.folder / "issuer.key")
    with Issuer(tls) as each:
        yield each


def test_the_certificate_of_an_issuer_is_checked(serve, secure, bivy, daemon, ask, settled):
    serve(ci=[secure.rule()])
    wait_until(lambda: "certificate" in daemon.process.log)
    assert ask(secure.token()).startswith("UNAVAILABLE")
    daemon.kill()
    bivy.env["SSL_CERT_FILE"] = str(bivy.folder / "issuer.crt")
    daemon.start()
    assert settled(secure.token()) == "OK"


@pytest.mark.parametrize(
    ("member", "warning"), [("issuer", "it calls itself"), ("jwks_uri", "not an https:// URL")]
)
def test_a_bad_discovery_document_is_not_used(
    serve, secure, issuer, bivy, daemon, ask, member, warning
):
    secure.discovery[member] = issuer.discovery[member]
    bivy.env["SSL_CERT_FILE"] = str(bivy.folder / "issuer.crt")
    serve(ci=[secure.rule()])
    wait_until(lambda: warning in daemon.process.log)
    assert ask(secure.token()).startswith("UNAVAILABLE")
    assert issuer.requests == []


def test_a_rule_that_is_unsafe_is_refused_with_its_place(daemon, bivy, issuer):
    open_claims = [{}, {"sub": "*"}, {"sub": "repo:*", "ref": "?*"}, {"repository": "*/*"}]
    open_claims += [{"sub": "project_path:*"}, {"sub": "[[:alpha:]]*"}, {"aud": AUDIENCE}]
    address = issuer.url.removeprefix("http://")
    urls = [address, f"ftp://{address}", f"https://{address}?x", f"http://127.0.0.1:1@{address}"]
    urls += [issuer.url.replace("127.0.0.1", "0.0.0.0")]
    wrong = [("claims", each) for each in open_claims] + [("issuer", each) for each in urls]
    wrong_rules = [issuer.rule() | {field: value} for field, value in wrong]
    config = {"oidcRefresh": "0s", "accounts": [{"name": "ci", "oidc": wrong_rules}]}
    log = daemon.spawn("--config", bivy.write(json.dumps(config))).finish(2).stderr
    for index, (field, _) in enumerate(wrong):
        assert f"accounts[0].oidc[{index}].{field}: " in log
    assert "every user of the issuer could log in" in log
    assert "oidcRefresh: must be at least 1s" in log
    assert issuer.requests == []


def test_the_config_in_the_docs_works(daemon, bivy, issuer, settled):
    text = re.search(r"```yaml\n(.*?)```", (REPOSITORY / "docs/oidc.md").read_text(), re.DOTALL)[1]
    text = re.sub(r"issuer: \S+", f"issuer: {issuer.url}", re.sub(r"tls: .*", "", text))
    daemon.start("--config", bivy.write(text))
    assert settled(issuer.token(repository_id="456789")) == "OK"
    assert settled(issuer.token(project_id="20", ref_protected="true")) == "OK"
    assert settled(issuer.token()) == refused("no account has its claims")
