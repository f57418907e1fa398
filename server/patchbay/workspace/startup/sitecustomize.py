"""Points an environment's editable installs at the copy instead of the real project.

It is put on the PYTHONPATH of commands that run in a copy. Their Python may be old, and has nothing of Patchbay's.
"""

import os
import sys


def in_copy(path: str) -> str:
    project, copy = os.environ["PATCHBAY_REAL_PROJECT"], os.environ["PATCHBAY_COPY"]
    real = os.path.realpath(path) if os.path.isabs(path) else ""
    inside = (real + os.sep).startswith(project + os.sep) and not (real + os.sep).startswith(copy + os.sep)
    twin = copy + real[len(project) :]
    # What the copy only links to, or lacks (such as an ignored build), stays where it is.
    copied = inside and os.path.realpath(twin) != real and (os.path.exists(twin) or os.path.exists(twin + ".py"))
    return twin if copied else path


def redirect() -> None:
    sys.path[:] = map(in_copy, sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools
            redirect_table(getattr(module, "MAPPING", {}))
            for folders in getattr(module, "NAMESPACES", {}).values():
                folders[:] = map(in_copy, folders)
        elif name == "editables.redirector":  # hatchling, pdm
            redirect_table(getattr(module.RedirectingFinder, "_redirections", {}))


def redirect_table(table: "dict[str, str]") -> None:
    table.update({name: in_copy(path) for name, path in table.items()})


def run_the_one_that_this_hides() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = this


if __name__ == "sitecustomize":
    if "PATCHBAY_COPY" in os.environ:
        redirect()
    run_the_one_that_this_hides()
