"""Be an Agent Client Protocol agent on standard input and output. `patchbay setup zed` prints an editor's entry."""

import argparse


def arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    from patchbay.acp.agent import serve

    return serve()
