"""How diff, merge and landing grow with the length of a file."""

import random
import statistics
from collections.abc import Callable
from functools import partial

from patchbay.landing.combine import merge_text
from patchbay.text.diff import diff_lines
from rig import SIZES, Rig, Rows, timed
from support.desk import Desk

_LENGTHS = (5_000, 50_000)


def scaling(rig: Rig) -> Rows:
    """Each side changes one line in a hundred."""
    for kind, different in (("distinct lines", 10**12), ("only 20 different lines", 20)):
        cases = [_cases(rig, length, different) for length in _LENGTHS]
        for name in cases[0]:
            pairs = [[timed(case[name]) for case in cases] for _ in range(9)]
            small, large = map(statistics.median, zip(*pairs, strict=True))
            yield (
                f"{name} of 5,000 and 50,000 lines, {kind}",
                f"{small:.0f} and {large:.0f} ms ({large / small:.1f} times)",
            )


def _cases(rig: Rig, length: int, different: int) -> dict[str, Callable[[], object]]:
    chance = random.Random(length)
    base = [f"line {chance.randrange(different)}\n" for _ in range(length)]
    ours, theirs = (
        [f"{who}\n" if n % 100 == at else line for n, line in enumerate(base)]
        for who, at in (("ours", 20), ("theirs", 70))
    )
    project = rig.project(SIZES[0])
    desk = Desk(project.root, review="preview")

    def land() -> None:
        project.write({"long.txt": "".join(base)})
        record = desk.change({"long.txt": "".join(theirs)})
        project.write({"long.txt": "".join(ours)})
        if not desk.accept(record).commit:
            raise RuntimeError("The change did not land.")
        (project.root / "long.txt").unlink()

    merge = partial(merge_text, *map("".join, (base, ours, theirs)))
    return {"diff": partial(diff_lines, base, theirs), "merge": merge, "proposal, landing and commit": land}
