"""Matches a pattern against texts, as a program of its own: a regular expression can run for years, holding the GIL.

It imports nothing of ours, so that it starts at once. Its input is marshalled; its output is JSON.
"""

import json
import marshal
import re
import sys

_SHOWN = 300  # Characters of a line.


def matches(pattern: re.Pattern[str], texts: list[tuple[str, str]], most: int) -> list[str]:
    found = []
    for path, text in texts:
        for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
            if match := pattern.search(line):
                start = max(match.start() - _SHOWN // 3, 0) if len(line) > _SHOWN else 0
                found.append(f"{path}:{number}:{line[start : start + _SHOWN]}")
                if len(found) == most:
                    return found
    return found


def main() -> None:
    source, texts, most = marshal.loads(sys.stdin.buffer.read())
    try:
        pattern = re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(
            f"The pattern is not a valid regular expression: {error}. Put a backslash before ( [ . * and the like."
        )
    json.dump(matches(pattern, texts, most), sys.stdout)


if __name__ == "__main__":
    main()
