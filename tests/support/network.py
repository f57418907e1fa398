"""A company's network on loopback: a real proxy, and a model behind a certificate of the company's own."""

import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager

from support.model import ModelServer
from support.partner import until

HOST = "models.company.test"  # Only the proxy can find it.
PASSWORD = "proxy-secret"


class TlsModelServer(ModelServer):
    def __init__(self, authority):
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(HOST, "127.0.0.1").configure_cert(self._tls)
        super().__init__()

    def get_request(self):
        connection, address = super().get_request()
        return self._tls.wrap_socket(connection, server_side=True), address


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def proxy_to(server):
    """Gives `user:password@host:port` of an HTTP and SOCKS proxy that takes every name to be that server's."""
    port = free_port()
    listen, target = f"http+socks5://127.0.0.1:{port}#me:{PASSWORD}", f"tunnel://127.0.0.1:{server.server_port}"
    argv = [sys.executable, "-m", "pproxy", "-l", listen, "-r", target, "--auth", "0"]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as proxy:
        try:
            until(lambda: is_listening(port))
            yield f"me:{PASSWORD}@127.0.0.1:{port}"
        finally:
            proxy.kill()
