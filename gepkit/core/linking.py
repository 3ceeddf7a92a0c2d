"""Linkers, which combine the outputs of a chromosome's genes."""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from gepkit.functions import find_builtin
from gepkit.utils.introspection import get_signature

Linker = Callable[..., Any]


def link_outputs[Output](
    linker: Linker, outputs: Sequence[Output], join: Callable[..., Output]
) -> Output:
    """Reduce the genes' outputs to one, with `join` substituted for each call of `linker`.

    A linker that accepts all outputs is called once. Otherwise a binary linker folds from the left,
    and one of a higher arity forms a complete tree.
    """
    arity = get_linker_arity(linker, len(outputs))
    if arity == len(outputs):
        return join(*outputs)
    if arity == 2:
        return reduce(join, outputs)
    while len(outputs) > 1:
        outputs = [join(*outputs[start : start + arity]) for start in range(0, len(outputs), arity)]
    return outputs[0]


def get_linker_name(linker: Linker) -> str:
    return getattr(linker, "__name__", "linker")


@lru_cache(maxsize=256)
def get_linker_arity(linker: Linker, n_genes: int) -> int:
    """Return the number of outputs in each call of `linker`, or raise ValueError if none fits."""
    name = get_linker_name(linker)
    min_arity, max_arity = _get_arity_range(linker)
    if 1 < min_arity < n_genes <= max_arity < np.inf:
        raise ValueError(
            f"The arity of linker {name!r} is ambiguous: it accepts {min_arity} outputs, or all "
            f"{n_genes}. Make its optional parameters required or keyword-only."
        )
    if min_arity <= n_genes <= max_arity:
        return n_genes
    if min_arity <= 2 <= max_arity:
        return 2
    if min_arity < 2:
        raise ValueError(
            f"Linker {name!r} must take the genes' outputs as separate arguments, "
            "as operator.add or `lambda *outputs: sum(outputs)` does."
        )
    n_leaves = 1
    while n_leaves < n_genes:
        n_leaves *= min_arity
    if n_leaves != n_genes:
        raise ValueError(
            f"Linker {name!r} takes {min_arity} arguments, so it cannot join "
            f"{n_genes} genes. Use a power of {min_arity} genes, or a linker of two arguments."
        )
    return min_arity


def _get_arity_range(linker: Linker) -> tuple[int, float]:
    if isinstance(linker, np.ufunc):  # Its next positional parameter is `out`.
        return linker.nin, linker.nin
    try:
        parameters = get_signature(linker).parameters.values()
    except ValueError:  # `min` and `max` have no signature.
        return 2, 2
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    n_required = sum(p.default is p.empty for p in positional)
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return n_required, np.inf
    return n_required, n_required if find_builtin(linker) else len(positional)
