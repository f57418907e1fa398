"""The way to a server from inside a company's network: which proxy to take, and which certificates to trust."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import ssl

_PROXY_KINDS = ("http", "https", "all")
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "127.0.0.0/8")  # Few programs understand the last.
_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_FOLDERS = "SSL_CERT_DIR"


class UnusableProxy(ValueError):
    """Its message never quotes the proxy's address, which may hold a password."""


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """The proxy to take, by the variables or, without any, by the settings of macOS or Windows."""
    from urllib.request import getproxies, proxy_bypass

    target = urlsplit(url)
    host = (target.hostname or "").rstrip(".")
    port = target.port or (443 if target.scheme == "https" else 80)
    if _is_loopback(host) or any(_covers(entry, host, port) for entry in _exceptions(env)):
        return None
    if not (proxies := _proxies(env)) and (proxies := getproxies()) and proxy_bypass(host):
        return None
    kind = target.scheme if target.scheme in proxies else "all"
    return _usable(proxies[kind], kind) if kind in proxies else None


def for_a_program(env: Mapping[str, str]) -> dict[str, str]:
    """`env`, so that a program reaches loopback directly, and one that runs on Node trusts the user's certificates."""
    mended = dict(env)
    if _proxies(env):
        exceptions = _exceptions(env)
        direct = "*" if "*" in exceptions else ",".join(dict.fromkeys([*exceptions, *_LOOPBACK]))
        mended |= {"NO_PROXY": direct, "no_proxy": direct}
    if bundle := next(filter(os.path.isfile, (env.get(name, "") for name in _BUNDLES)), None):
        mended.setdefault("NODE_EXTRA_CA_CERTS", bundle)
    return mended


def host_name(host: str, port: int) -> str:
    """The name by which `allow.hosts` knows a server. One on this machine has its port."""
    return f"localhost:{port}" if _is_loopback(host) else host.lower().rstrip(".")


def host_of(url: str) -> str | None:
    with suppress(ValueError):
        if (parts := urlsplit(url.strip())).scheme in ("http", "https", "ws", "wss") and parts.hostname:
            return host_name(parts.hostname, parts.port or (443 if parts.scheme in ("https", "wss") else 80))
    return None


def local_port(name: str) -> int | None:
    host, _, port = name.rpartition(":")
    return int(port) if port.isdecimal() and int(port) < 65536 and _is_loopback(host.strip("[]")) else None


def is_among(name: str, port: int, hosts: Iterable[str]) -> bool:
    """Whether a `host_name` is among `hosts`, each of which may have a `*` or a port, or be a URL."""
    patterns = [host_of(host) or host.strip().lower() for host in hosts]
    if local_port(name):
        return port in map(local_port, patterns)
    return any(fnmatchcase(name, pattern.removesuffix(f":{port}")) for pattern in patterns)


def tls_context(env: Mapping[str, str] = os.environ) -> ssl.SSLContext:
    """It trusts the system's store, and all that the variables of the common tools name."""
    return _trusting(_certificate_paths(env))[0]


def certificate_remedy(env: Mapping[str, str]) -> str:
    unread = "".join(f" {each}" for each in _trusting(_certificate_paths(env))[1])
    return (
        "If your company signs its own certificates, add its root certificate to the system's store, or set "
        f"SSL_CERT_FILE to a PEM file that holds it, and start Patchbay again.{unread}"
    )


def _certificate_paths(env: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    named = [(name, env.get(name, "")) for name in _BUNDLES]
    named += [(_FOLDERS, folder) for folder in env.get(_FOLDERS, "").split(os.pathsep)]
    return tuple((name, os.path.expanduser(path)) for name, path in named if path)


@cache
def _trusting(paths: tuple[tuple[str, str], ...]) -> tuple[ssl.SSLContext, list[str]]:
    """A context that trusts these paths, and a sentence on each that was of no use.

    That alone is no error: the variable may be left over from long ago.
    """
    import ssl

    import httpx2

    context, unread = httpx2.create_ssl_context(trust_env=False), []
    # As in browsers and curl. Many a company's root certificate fails the strict checks of Python 3.13.
    context.verify_flags = (context.verify_flags | ssl.VERIFY_X509_PARTIAL_CHAIN) & ~ssl.VERIFY_X509_STRICT
    for name, path in paths:
        try:
            context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
        except OSError:
            unread.append(f"{name} names {path}, from which no certificate in PEM form could be read.")
    return context, unread


def _proxies(env: Mapping[str, str]) -> dict[str, str]:
    named = {kind: env.get(f"{kind}_proxy") or env.get(f"{kind.upper()}_PROXY") or "" for kind in _PROXY_KINDS}
    return {kind: address.strip() for kind, address in named.items() if address.strip()}


def _exceptions(env: Mapping[str, str]) -> list[str]:
    return f"{env.get('no_proxy', '')},{env.get('NO_PROXY', '')}".replace(",", " ").split()


def _usable(address: str, kind: str) -> str:
    scheme, _, rest = address.rpartition("://")
    scheme = {"": "http", "socks": "socks5"}.get(scheme.lower(), scheme.lower())  # GNOME writes the second.
    with suppress(ValueError):
        if scheme in _PROXY_SCHEMES and (parts := urlsplit(f"//{rest}")).hostname and parts.port != 0:
            return f"{scheme}://{rest}"
    raise UnusableProxy(
        f"{kind.upper()}_PROXY is not an address such as http://host:3128 or socks5://host:1080. "
        "Special characters in its password must be percent-encoded"
    )


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY covers the host: `*`, a domain or address with or without a port, or a range."""
    name = entry.lower().rpartition("://")[2].removesuffix(f":{port}").strip("[]")
    if name == "*":
        return True
    if address := _address(host):
        with suppress(ValueError):
            return address in ip_network(name, strict=False)
    return f".{host}".endswith(f".{name.strip('*.')}")


def _is_loopback(host: str) -> bool:
    if address := _address(host):
        return address.is_loopback or address.is_unspecified
    return f".{host}".endswith(".localhost")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    with suppress(OSError):
        return IPv4Address(socket.inet_aton(host))  # Such as 127.1.
    return None
