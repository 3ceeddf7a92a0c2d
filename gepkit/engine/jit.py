"""The decorators that compile functions with Numba, and the key of their cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.ccallback import CFunc
from numba.extending import overload, register_jitable

from gepkit.engine.jit_cache import make_cache

# Python allocates every array, so compiled code needs no reference counts (`_nrt`), which would
# cost more than the arithmetic on a small block. Division by zero gives inf, as in NumPy.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False}
# By default `forceinline` is inherited, and a function is compiled again for each kind of caller.
_CALLEE_OPTIONS = {**_OPTIONS, "no_cfunc_wrapper": True, "forceinline": False}
_INLINE_OPTIONS = {**_CALLEE_OPTIONS, "forceinline": True}

# Glob patterns of the modules that hold compiled code, or constants that it freezes.
_COMPILED_FILES = {
    ".": "functions",
    "core": "alphabet karva",
    "operators": "[!_]*",
    "engine": "autodiff evaluator fusion intrinsics jit kernels list_* losses operators tokens "
    "vector_math",
    "search/kernels": "constant_templates design_matrix evolution extrapolation gene_constraints "
    "levenberg_marquardt linear_algebra offspring population settings stepwise_regression "
    "template_fit variation",
    "neural": "vocabulary",
}


def list_compiled_files() -> list[Path]:
    """Return the source files whose contents key the cache."""
    package = Path(__file__).parents[1]
    return sorted(
        path
        for directory, patterns in _COMPILED_FILES.items()
        for pattern in patterns.split()
        for path in (package / directory).glob(f"{pattern}.py")
    )


_SOURCE_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, list_compiled_files()))).hexdigest()


def compile_callee[F: Callable[..., Any]](function: F) -> F:
    """Make a function callable from compiled code. Python still calls the original."""
    return cast(F, register_jitable(**_CALLEE_OPTIONS)(function))


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Make a function callable from compiled code, which inlines it."""
    return cast(F, register_jitable(**_INLINE_OPTIONS)(function))


def compile_reduction[F: Callable[..., Any]](function: F) -> F:
    """Compile a callee whose sums may be reordered to vectorise. NaN still propagates."""
    options = {**_CALLEE_OPTIONS, "fastmath": {"contract", "reassoc"}}
    return cast(F, register_jitable(**options)(function))


def substitute_function[F: Callable[..., Any]](original: Callable[..., Any]) -> Callable[[F], F]:
    """Make compiled code run the decorated function wherever it calls `original`."""

    def register_overload(replacement: F) -> F:
        overload(original, jit_options=_INLINE_OPTIONS, strict=False)(lambda *_: replacement)
        return replacement

    return register_overload


def compile_entry_point[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It releases the GIL."""
    dispatcher = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(F, _enable_caching(dispatcher, function))


def compile_gil_entry_point[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, and that holds the GIL to read Python objects."""
    dispatcher = numba.njit(function, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(F, _enable_caching(dispatcher, function))


def compile_c_function(function: Callable[..., Any], signature: Any, is_cached: bool = True) -> Any:
    """Compile a function immediately, to be called through its `address`."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("NUMBA_DISABLE_JIT is set, but the evaluator needs the JIT. Unset it.")
    options = {**_OPTIONS, "forceinline": True}
    callback = CFunc(function, (signature.args, signature.return_type), {}, options)
    if is_cached:
        _enable_caching(callback, function)
    callback.compile()
    return callback


def _enable_caching(dispatcher: Any, function: Callable[..., Any]) -> Any:
    # Numba names the cache file after the function, and detects changes only in that function's
    # source file. With the digest in the name, a change to any callee is a cache miss.
    function.__qualname__ += f"_{_SOURCE_DIGEST[:12]}"
    dispatcher._cache = make_cache(function)
    return dispatcher
