"""What the way out of an agent's own network adds to a request."""

import os
import sys
from contextlib import closing
from statistics import median

from patchbay.settings.model import Settings
from patchbay.workspace.base import Needs
from patchbay.workspace.copy import Copy
from support.copies import start
from support.model import ModelServer
from support.project import Project

CLIENT = """
import http.client, os, sys, time, urllib.parse
port, is_tunnel = int(sys.argv[1]), sys.argv[2] == "tunnel"
for _ in range(300):
    began = time.perf_counter()
    proxy = urllib.parse.urlsplit(os.environ.get("https_proxy", ""))
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port if is_tunnel else port)
    if is_tunnel:
        connection.set_tunnel("127.0.0.1", port)
    connection.request("POST", "/v1/messages", b'{"text": "%b"}' % (b"x" * 100_000))
    connection.getresponse().read()
    connection.close()
    print(time.perf_counter() - began)
"""


def proxy(rig):
    project = Project(rig.folder / "proxy")
    with ModelServer() as model:

        def milliseconds(sandbox, way):
            with Copy(project.root, Settings(sandbox=sandbox)) as copy:
                needs = Needs("bench", True, hosts=[f"localhost:{model.server_port}"], door=copy.scratch() / "door")
                launch = copy.launch_agent(
                    [sys.executable, "-c", CLIENT, str(model.server_port), way], os.environ, needs
                )
                launch.gateway.open()
                with closing(launch.gateway):
                    return 1000 * median(map(float, start(launch).stdout.split()))

        alone = milliseconds("none", "port")
        for way, what in (("tunnel", "through the proxy"), ("port", "to a port on this machine")):
            yield (
                f"added to a request of 100 kB on a new connection, {what}",
                f"{milliseconds('bubblewrap', way) - alone:.1f} ms",
            )
