"""A real model in llama.cpp's server, on loopback. `run` has set both up."""

import contextlib
import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support.editor import until

MODEL = Path(os.environ["PATCHBAY_TEST_MODEL"])


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """Starts the server with that window, and gives its base URL."""
    home = tmp_path_factory.mktemp("llama")

    @contextlib.contextmanager
    def serve(window, *options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [MODEL.with_name("llama") / "bin/llama-server", "--model", MODEL, "--port", str(port)]
        command += ["--ctx-size", str(window), "--parallel", "1", "--offline", "--log-file", home / "log"]
        command += ["--threads", os.environ.get("PATCHBAY_TEST_THREADS", "-1"), "--reasoning", "off", *options]
        command += ["--ubatch-size", "30"]  # A larger one goes to BLAS, which is slower on these weights.
        with subprocess.Popen(command, env={"HOME": str(home)}, stderr=subprocess.DEVNULL) as server:
            try:
                until(lambda: server.poll() is not None or _is_ready(port), seconds=300)
                assert server.poll() is None, (home / "log").read_text()
                yield f"http://127.0.0.1:{port}/v1"
            finally:
                server.kill()

    return serve


def _is_ready(port):
    with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False
