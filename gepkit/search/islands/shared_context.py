"""What all the islands of a search share. It is immutable, so it is sent to a worker once."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from gepkit.engine import tokens
from gepkit.engine.autodiff import add_derivative_functions
from gepkit.engine.kernels import get_kernel_addresses
from gepkit.formula.expression import Tree
from gepkit.functions import Builtin, builtin_named
from gepkit.search import settings
from gepkit.search.islands.linearization import WeightedTarget, make_weighted_target
from gepkit.search.kernels.constant_templates import make_constant_templates
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Sample
from gepkit.search.problem.link_functions import REQUIRED_FUNCTIONS

_MAX_CACHED_TARGETS = 8
DEFAULT_FUNCTIONS = {builtin_named(n): weight for n, weight in settings.FUNCTION_WEIGHTS.items()}


class SharedContext:
    """The sample, the constraints, and the symbols and link functions to draw from."""

    def __init__(
        self, sample: Sample, functions: Collection[Builtin], constraints: Constraints
    ) -> None:
        self.sample, self.constraints = sample.copy_without_dataset(), constraints
        self.functions, self.function_names = list(functions), {f.name for f in functions}
        self.monotonic = list(constraints.shape.directions) if constraints.shape else []
        self.link_weights = {
            power: weight
            for power, weight in settings.LINK_WEIGHTS.items()
            if REQUIRED_FUNCTIONS[power] <= self.function_names
            and (power == 1 or sample.objective.fits_y)
        }
        weights = {f: DEFAULT_FUNCTIONS.get(f, settings.OTHER_FUNCTION_WEIGHT) for f in functions}
        symbols = [tokens.pack_function(function, sample.functions) for function in weights]
        self.function_tokens = np.repeat(symbols, [*weights.values()])
        self.templates = make_constant_templates(weights, sample.functions)
        # A tuned frequency can memorise a column that takes only a few values.
        aperiodic = {f: weight for f, weight in weights.items() if not f.periodic}
        self.aperiodic_templates = make_constant_templates(aperiodic, sample.functions)
        self._targets: dict[tuple[Tree, Tree | None], WeightedTarget] = {}

    def get_target(self, pivot: Tree, anchor: Tree | None) -> WeightedTarget:
        """Linearise the loss once for all the runs that start under one best formula."""
        if (target := self._targets.get((pivot, anchor))) is None:
            if len(self._targets) >= _MAX_CACHED_TARGETS:
                self._targets.clear()
            target = self._targets[pivot, anchor] = make_weighted_target(self.sample, pivot, anchor)
        return target

    @cached_property
    def kernels(self) -> Any:
        """The addresses of compiled code, which are valid only in this process."""
        functions = add_derivative_functions(self.functions)
        return get_kernel_addresses(functions, np.dtype(np.float32), self.sample.functions)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "kernels"}
        return state | {"_targets": {}}
