"""Load the table and the saved model that a command's arguments name."""

import sys
from argparse import Namespace
from itertools import islice
from pathlib import Path
from typing import Any

from gepkit.cli.outputs import print_note
from gepkit.data.readers.names import format_list, require_name
from gepkit.model.bundles import MultiModel
from gepkit.model.model import Model
from gepkit.model.model_file import select_by_size
from gepkit.utils.validation import prefix_errors

_MAX_TABLE_BYTES = 2**31  # The file and its columns are held in memory together.
_CHUNK_BYTES = 2**24


def open_table(options: Namespace) -> Any:
    """Return a `TableReader` for FILE."""
    from gepkit.data.readers.table import TableReader  # `gepkit export` does not load pandas.

    content = _read_bytes(options.file)
    return TableReader(content, print_note, options.sheet, options.header, options.decimal)


def load_model(options: Namespace, requires_one: bool = False) -> tuple[Any, list[str]]:
    """Return the model that --target and --size select, and all the targets in its file.

    If `requires_one`, several targets need --target, and --target may rename a single one.
    """
    model = Model.load(options.model)
    targets = model.targets if isinstance(model, MultiModel) else [model.target or "y"]
    if options.target and (len(targets) > 1 or not requires_one):
        target = require_name(options.target, targets, "target")
        model = model[target] if isinstance(model, MultiModel) else model
    if isinstance(model, MultiModel) and (options.size or requires_one):
        raise ValueError(f"Select one of several targets with --target: {format_list(targets)}.")
    with prefix_errors(f"Cannot use --size with {options.model}"):
        return model if options.size is None else select_by_size(model, options.size), targets


def _read_bytes(file: str) -> bytes:
    if file == "-":
        chunks = iter(lambda: sys.stdin.buffer.read(_CHUNK_BYTES), b"")
        content = b"".join(islice(chunks, _MAX_TABLE_BYTES // _CHUNK_BYTES + 1))
        if len(content) <= _MAX_TABLE_BYTES:
            return content
    elif Path(file).stat().st_size <= _MAX_TABLE_BYTES:
        return Path(file).read_bytes()
    raise ValueError(f"The table {file} is larger than 2 GiB. Split it, or sample its rows.")
