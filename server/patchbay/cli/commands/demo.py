"""See a whole run on a small sample project. It needs no key and spends nothing."""

import argparse
import tempfile
from pathlib import Path


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help="run the same task on a real backend, which may cost a little")


def run(args: argparse.Namespace) -> int:
    # Late, or `patchbay --help` would load the protocol's types.
    import asyncio

    from patchbay.backends.factory import check_backend_name
    from patchbay.cli.demo.tour import tour

    if args.backend:
        check_backend_name(args.backend)
    with tempfile.TemporaryDirectory(prefix="patchbay-demo-", ignore_cleanup_errors=True) as folder:
        asyncio.run(tour(Path(folder).resolve(), args.backend))
    return 0
