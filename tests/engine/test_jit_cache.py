"""The key of the compilation cache, and recovery from a corrupt or unwritable cache."""

import ast
import builtins
import errno
import os
import tempfile
from pathlib import Path

import numba
import pytest

import gepkit
from gepkit.engine import jit
from gepkit.engine.jit_cache import MAX_FILE_NAME_LENGTH
from gepkit.functions import BUILTINS


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def run_entry_point():
    """Compile a new dispatcher, check its result, and return its count of cache hits."""

    def triple_value(x):
        return 3 * x

    triple_value.__qualname__ = "triple_value"
    dispatcher = jit.compile_entry_point(triple_value)
    assert dispatcher(2.5) == 7.5
    return dispatcher.stats.cache_hits.total()


def run_c_function():
    def halve_value(x):
        return x / 2

    halve_value.__qualname__ = "halve_value"
    callback = jit.compile_c_function(halve_value, numba.float64(numba.float64))
    assert callback.ctypes(5.0) == 2.5
    return callback.cache_hits


def zero_machine_code(content):
    start = content.index(b"\x7fELF") + 64 if b"\x7fELF" in content else len(content) // 2
    return content[:start] + bytes(32) + content[start + 32 :]


parametrize_compilers = pytest.mark.parametrize("run", [run_entry_point, run_c_function])


@parametrize_compilers
@pytest.mark.parametrize(
    ("pattern", "corrupt"),
    [
        ("*.nbi", lambda content: b""),
        ("*.nbi", lambda content: content[: len(content) // 2]),
        ("*.nbc", lambda content: content[: len(content) // 2]),
        ("*.nbc", zero_machine_code),
    ],
)
def test_corrupt_file_is_recompiled_and_rewritten(cache_directory, run, pattern, corrupt):
    assert [run(), run()] == [0, 1]
    (path,) = cache_directory.rglob(pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    assert [run(), run()] == [0, 1]


@parametrize_compilers
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_file_that_cannot_be_read_or_replaced_is_recompiled(cache_directory, run, pattern):
    run()
    (path,) = cache_directory.rglob(pattern)
    path.unlink()
    path.mkdir()  # Unlike permission bits, this also stops root.
    assert [run(), run()] == [0, 0]


def reject_paths(monkeypatch, is_rejected, error_code):
    def wrap_opener(original):
        def open_path(path, *arguments, **options):
            if not isinstance(path, int) and is_rejected(os.fspath(path)):
                raise OSError(error_code, os.strerror(error_code), path)
            return original(path, *arguments, **options)

        return open_path

    monkeypatch.setattr(os, "open", wrap_opener(os.open))
    monkeypatch.setattr(builtins, "open", wrap_opener(builtins.open))


@pytest.fixture
def fallback_directory(cache_directory, tmp_path_factory, monkeypatch):
    """Redirect the next location that Numba tries, which is otherwise in the source tree."""
    directory = tmp_path_factory.mktemp("fallback")
    locator = numba.core.caching.InTreeCacheLocator
    monkeypatch.setattr(locator, "get_cache_path", lambda _: str(directory))
    return directory


def test_directory_near_the_path_limit_is_skipped(fallback_directory, tmp_path, monkeypatch):
    deep_directory = tmp_path / ("d" * max(1, 180 - len(str(tmp_path))))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(deep_directory))
    reject_paths(monkeypatch, lambda path: len(path) >= 260, errno.ENOENT)  # As on Windows.
    assert [run_entry_point(), run_entry_point()] == [0, 1]
    assert list(fallback_directory.glob("*.nbc"))


def test_protected_directory_is_skipped_without_tempfile(
    cache_directory, fallback_directory, monkeypatch
):
    reject_paths(monkeypatch, lambda path: path.startswith(str(cache_directory)), errno.EACCES)
    monkeypatch.delattr(tempfile, "TemporaryFile")
    assert [run_entry_point(), run_entry_point()] == [0, 1]
    assert list(fallback_directory.glob("*.nbc"))


@parametrize_compilers
def test_code_runs_when_no_directory_is_writable(fallback_directory, tmp_path, monkeypatch, run):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    reject_paths(monkeypatch, lambda path: path.endswith("0" * 60), errno.EROFS)
    assert [run(), run()] == [0, 0]


def test_probe_name_is_as_long_as_a_cache_file_name(cache_directory):
    run_c_function()
    (path,) = cache_directory.rglob("*.nbc")
    overhead = len(path.name) - len(f"{Path(__file__).stem}.halve_value") + len(".tmp.") + 16
    longest_name = max((function.name for function in BUILTINS), key=len)
    assert overhead + len(f"kernels.{longest_name}_float64") <= MAX_FILE_NAME_LENGTH


PACKAGE = Path(gepkit.__file__).parent
JIT_MODULES = "gepkit.engine.jit", "gepkit.engine.intrinsics"


def find_source_file(dotted_name):
    """Return the file of a module, or of the module that a name is imported from."""
    path = PACKAGE.parent.joinpath(*dotted_name.split("."))
    return next(
        (p for p in (path.with_suffix(".py"), path.parent.with_suffix(".py")) if p.exists()), None
    )


def list_compiled_dependencies(path):
    """Return `path` and the files that its compiled code reads, or nothing if it has none."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    origins = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("gepkit")
        for alias in node.names
    }
    jit_names = {
        name for name, origin in origins.items() if origin.rpartition(".")[0] in JIT_MODULES
    }

    def find_names(*roots):
        return {node.id for root in roots for node in ast.walk(root) if isinstance(node, ast.Name)}

    compiled_statements = [
        statement
        for node in nodes
        if isinstance(node, ast.FunctionDef) and find_names(*node.decorator_list) & jit_names
        for statement in node.body
    ]
    imported_names = find_names(*compiled_statements) & origins.keys()
    return (
        {path, *(find_source_file(origins[name]) for name in imported_names)}
        if jit_names
        else set()
    )


def test_cache_key_covers_exactly_the_files_with_compiled_code():
    expected = set().union(*map(list_compiled_dependencies, PACKAGE.rglob("*.py")))
    # These are compiled without decorators, or hold the compiler's options.
    expected |= {*PACKAGE.glob("operators/[!_]*.py"), PACKAGE / "functions.py", Path(jit.__file__)}
    # A user's function is never cached, and neither is the kernel around it.
    expected.remove(PACKAGE / "engine/custom_kernels.py")
    assert set(jit.list_compiled_files()) == expected
