"""Notebooks for tests, as Jupyter writes them."""

import base64
import json

PLOT = base64.b64encode(bytes(range(256)) * 300).decode()


def code(name, source, outputs=()):
    fields = {"cell_type": "code", "execution_count": 1 if outputs else None, "metadata": {}, "outputs": list(outputs)}
    return fields | {"id": name, "source": source.splitlines(keepends=True)}


def printed(text):
    return {"output_type": "stream", "name": "stdout", "text": [text]}


def sample_cells():
    plot = {"output_type": "display_data", "metadata": {}, "data": {"image/png": PLOT}}
    return [
        {"cell_type": "markdown", "id": "title", "metadata": {"tags": ["intro"]}, "source": ["# Zinsen für alle"]},
        code("plot", "plot()", [plot]),
        code("rate", "rate = 1\nyears = 2", [printed("one\n")]),
        code("total", "total = rate * years", [printed("two\n")]),
    ]


def notebook(cells=None, minor=5, **layout):
    cells = sample_cells() if cells is None else cells
    cells = [{key: value for key, value in cell.items() if key != "id" or minor >= 5} for cell in cells]
    fields = {"cells": cells, "metadata": {"language_info": {"name": "python"}}, "nbformat": 4, "nbformat_minor": minor}
    return json.dumps(fields, **{"indent": 1, "sort_keys": True, "ensure_ascii": False} | layout) + "\n"


def sources(text):
    return ["".join(cell["source"]) for cell in json.loads(text)["cells"]]
