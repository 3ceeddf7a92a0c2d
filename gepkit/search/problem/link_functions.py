"""Fitted linkers: ways of joining genes that are linear in a link function of `y`."""

from typing import NamedTuple

import numpy as np

from gepkit.data.tables import Vector
from gepkit.formula.expression import Tree, count_nodes
from gepkit.functions import protected_log
from gepkit.search.problem.dataset import Sample

PRODUCT = 0
"""The `power` of the product linker, as the logarithm is the limit of small powers."""

REQUIRED_FUNCTIONS = {PRODUCT: {"pow"}, 1: set(), -1: {"div"}, 2: {"sqrt"}, -2: {"sqrt", "div"}}
"""What the linker of each power writes into a formula."""


class FittedLinker(NamedTuple):
    """The form `((y - offset)/monomial)**power = c + Σ cᵢ·gᵢ`.

    With power 1 that is a sum, with -1 its reciprocal, and with 2 its root. With `PRODUCT` it is
    `y = c · Π xⱼ**aⱼ · Π gᵢ**bᵢ`, in which the powers of the `free_inputs` cost no genes. If
    it `is_exponential`, each `gᵢ` there stands for `exp(gᵢ)`.

    If it `is_dimensionless`, the monomial has the units of `y`, and all else is built from groups
    of inputs that have none. Then any genes give a formula whose units agree.
    """

    power: int
    monomial: Tree = 1.0
    free_inputs: tuple[Tree, ...] = ()
    is_exponential: bool = False
    offset: Tree = 0.0
    is_dimensionless: bool = False

    @property
    def size(self) -> int:
        """About how many nodes the linker adds to a sum of genes."""
        parts = [self.monomial] * (self.monomial != 1) + [self.offset] * (self.offset != 0)
        return sum(map(count_nodes, parts)) + (self.power != 1) + self.is_exponential

    def invert_link(self, linear: Vector) -> Vector:
        """Map the linear predictor to `y/monomial`, up to the sign where the link loses that."""
        return np.exp(linear) if self.power == PRODUCT else linear ** (1 / self.power)

    def linearise_target(
        self, y: Vector, monomial: Vector, anchor: Vector
    ) -> tuple[Vector, Vector]:
        """Return the working response, and square-root weights that make its errors those of `y`.

        This holds for formulas near the `anchor`: `y` itself, or a prediction that is less noisy.
        """
        ratio = anchor / monomial
        linked = np.log(np.abs(ratio)) if self.power == PRODUCT else ratio**self.power
        derivatives = monomial * (ratio ** (1 - self.power) / (self.power or 1))
        target = linked + (y - anchor) / derivatives
        is_finite = np.isfinite(target) & np.isfinite(derivatives)
        return np.where(is_finite, target, 0), np.where(is_finite, np.abs(derivatives), 0)

    def evaluate_free_terms(self, sample: Sample) -> Vector:
        """Return a row for each term that the linker fits besides the genes."""
        logs = [protected_log(sample.evaluate_tree(base)) for base in self.free_inputs]
        return np.array([np.ones_like(sample.y), *logs])
