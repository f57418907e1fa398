"""Each request's way to its server: straight there, or through a proxy."""

from __future__ import annotations

import ssl
from collections.abc import Callable, Mapping

import httpx2

from patchbay.backends.api.failure import Failure
from patchbay.process.network import UnusableProxy, certificate_remedy, proxy_for, tls_context

_LIMITS = httpx2.Limits(max_keepalive_connections=2, keepalive_expiry=120.0)
_PROXY_REMEDY = "Check the proxy's address and password in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, or set NO_PROXY."


class RoutingTransport(httpx2.BaseTransport):
    """`env` gives the variables of the backend that is asking now."""

    def __init__(self, env: Callable[[], Mapping[str, str]]) -> None:
        self._env = env
        self._routes: dict[tuple[str | None, ssl.SSLContext], httpx2.HTTPTransport] = {}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        env = self._env()
        try:
            proxy = proxy_for(str(request.url), env)
        except UnusableProxy as error:
            raise Failure("barred", str(error), remedy="Correct it.") from None
        try:
            return self._route(proxy, tls_context(env)).handle_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            if refusal := refused_certificate(error):
                said = f"its certificate is not trusted ({getattr(refusal, 'verify_message', refusal)})"
                raise Failure("barred", said, remedy=certificate_remedy(env)) from None
            if proxy:
                said = f"the proxy {httpx2.URL(proxy).netloc.decode()} failed: {error}"
                raise Failure("unreachable", said, remedy=_PROXY_REMEDY) from None
            raise

    def close(self) -> None:
        for route in self._routes.values():
            route.close()

    def _route(self, proxy: str | None, tls: ssl.SSLContext) -> httpx2.HTTPTransport:
        if (proxy, tls) not in self._routes:
            self._routes[proxy, tls] = httpx2.HTTPTransport(verify=tls, limits=_LIMITS, proxy=_proxy(proxy, tls))
        return self._routes[proxy, tls]


def prepare_routes(env: Mapping[str, str]) -> None:
    """Load the connection library and the certificates, which a first request would wait for. It connects nowhere."""
    httpx2.HTTPTransport(verify=tls_context(env)).close()


def async_client(url: str, headers: Mapping[str, str], env: Mapping[str, str]) -> httpx2.AsyncClient:
    """A client with the proxy and the certificates for that one server."""
    tls = tls_context(env)
    proxy = _proxy(proxy_for(url, env), tls)
    return httpx2.AsyncClient(headers=dict(headers), verify=tls, proxy=proxy, trust_env=False, timeout=None)


def _proxy(address: str | None, tls: ssl.SSLContext) -> httpx2.Proxy | None:
    return httpx2.Proxy(address, ssl_context=tls if address.startswith("https:") else None) if address else None


def refused_certificate(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error
