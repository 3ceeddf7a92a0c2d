"""The entry points of the command line, and its error handling."""

import atexit
import gc
import io
import os
import pkgutil
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import cache

from gepkit import __version__
from gepkit.cli.arguments import add_commands
from gepkit.cli.outputs import print_note


def run_program() -> int:
    """Run `main` as the `gepkit` program, which owns its process and so may configure it."""
    # By default, scanning the libraries' objects for garbage takes a quarter of a short run.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    # Search threads need the GIL often but briefly, and would wait 5 ms for it each time.
    sys.setswitchinterval(1e-4)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # Windows would encode redirected output in its legacy code page. A terminal keeps its
            # encoding, and shows escape sequences for the characters that it lacks.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    status = main()
    try:
        print(end="", flush=True)
    except BrokenPipeError:  # Discard the buffer, which Python would fail to flush on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options, print_once = build_parser().parse_args(arguments or ["--help"]), cache(print_note)
    try:
        run_command = pkgutil.resolve_name(options.run)  # Imported late, so that --help is fast.
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: print_once(str(message))
            run_command(options)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print_note(f"gepkit: {_format_error(error)}")
        return 1
    except KeyboardInterrupt:
        print_note("gepkit: interrupted.")
        return 130
    return 0


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="gepkit", description="Turn a table into a formula.")
    parser.add_argument("--version", action="version", version=f"gepkit {__version__}")
    add_commands(parser)
    return parser


def _format_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows or columns."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)
