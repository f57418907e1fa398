"""Proxies, and certificates of a company's own."""

import asyncio
import subprocess

import pytest
import trustme

from patchbay.backends.api.transport import async_client
from patchbay.process.network import for_a_program, proxy_for
from support.model import Reply
from support.network import HOST, PASSWORD, TlsModelServer, free_port, proxy_to

PROXY = "http://proxy.test:3128"


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def root(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "root.pem")
    return str(tmp_path / "root.pem")


@pytest.fixture(scope="module")
def secure(authority):
    with TlsModelServer(authority) as server:
        server.url = f"https://127.0.0.1:{server.server_port}"
        yield server


@pytest.fixture(scope="module")
def proxy(secure):
    with proxy_to(secure) as address:
        yield address


@pytest.mark.parametrize(("variable", "scheme"), [("HTTPS_PROXY", "http://"), ("all_proxy", "socks://")])
def test_every_api_goes_through_a_proxy(start, api, proxy, root, monkeypatch, variable, scheme):
    monkeypatch.setenv(variable, scheme + proxy)
    monkeypatch.setenv("SSL_CERT_FILE", root)
    result = start(api, base_url=f"https://{HOST}", **keys_for(api)).generate_code("Hello")
    assert (result.error, result.output) == (None, "Done.")


def keys_for(api, **env):
    """The inherited ones are for another address."""
    names = ("AWS_BEARER_TOKEN_BEDROCK",) if api == "bedrock" else ("ANTHROPIC_API_KEY", "GOOGLE_API_KEY")
    return {"env": dict.fromkeys(names, "dummy-key") | env}


def test_plain_http_goes_through_the_proxy_in_the_backends_own_env(start, model):
    with proxy_to(model) as proxy:
        assert start("openai", base_url=f"http://{HOST}/v1", env={"HTTP_PROXY": proxy}).generate_code("Hello").success
    assert model.requests[0].headers["host"] == HOST


def test_mcp_takes_the_same_way(proxy, root):
    async def fetch():
        env = {"HTTPS_PROXY": f"socks5://{proxy}", "REQUESTS_CA_BUNDLE": root}
        async with async_client(f"https://{HOST}/mcp", {}, env) as client:
            return (await client.get(f"https://{HOST}/mcp")).text

    assert "No such path: /mcp" in asyncio.run(fetch())


@pytest.mark.parametrize("address", ["http://127.0.0.1:1", "socks4://127.0.0.1:1"])
def test_loopback_never_goes_through_a_proxy(start, api, monkeypatch, address):
    for name in ("HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, address)
    assert start(api).generate_code("Hello").error is None


@pytest.mark.parametrize("fault", ["password", "port", "scheme"])
def test_a_proxy_that_fails_is_named_without_its_password(start, proxy, waits, fault):
    address = {
        "password": f"http://{proxy.replace('me:', 'you:')}",
        "port": f"http://me:{PASSWORD}@127.0.0.1:{free_port()}",
        "scheme": f"socks4://{proxy}",
    }[fault]
    error = start("openai", base_url=f"https://{HOST}", env={"HTTPS_PROXY": address}).generate_code("Hello").error
    assert "HTTPS_PROXY" in error and PASSWORD not in error


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_a_companys_certificate_is_trusted_beside_the_others(start, secure, root, tmp_path, variable):
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other")
    env = {
        "SSL_CERT_FILE": str(other),
        "CURL_CA_BUNDLE": "/absent",
        variable: str(tmp_path) if "DIR" in variable else root,
    }
    secure.replies = [Reply(text="Trusted.")]
    assert start("openai", base_url=secure.url, env=env).generate_code("Hello").output == "Trusted."


def test_an_unknown_issuer_is_refused_with_the_remedy(start, api, secure, waits):
    options = keys_for(api, NODE_EXTRA_CA_CERTS="/absent.pem")
    error = start(api, base_url=secure.url, **options).generate_code("Hello").error
    assert "not trusted" in error and "set SSL_CERT_FILE" in error and "/absent.pem" in error and not waits


@pytest.mark.parametrize(("host", "exceptions", "is_direct"), [
    ("localhost:11434", "", True), ("[::1]:80", "", True), ("127.1", "", True), ("0.0.0.0:8080", "", True),
    ("llm.localhost", "", True), ("localhost.example.test", "", False), ("a.corp.test", "x, .corp.test", True),
    ("corp.test", "*.corp.test", True), ("notcorp.test", "corp.test", False), ("10.1.2.3", "10.0.0.0/8", True),
    ("11.1.2.3", "10.0.0.0/8,<local>", False), ("a.test:81", "a.test:81", True), ("a.test", "a.test:81", False),
    ("a.test", "*", True),
])  # fmt: skip
def test_what_is_reached_directly(host, exceptions, is_direct):
    env = {"http_proxy": PROXY, "NO_PROXY": exceptions}
    assert proxy_for(f"http://{host}/v1", env) == (None if is_direct else PROXY)


def test_a_program_keeps_its_exceptions_and_learns_the_certificates(root):
    env = for_a_program({"HTTPS_PROXY": PROXY, "no_proxy": "corp.test", "SSL_CERT_FILE": root})
    assert env["NO_PROXY"] == env["no_proxy"] and env["NO_PROXY"].startswith("corp.test,localhost,127.0.0.1,")
    assert env["NODE_EXTRA_CA_CERTS"] == root and for_a_program({}) == {}
