"""One cell of the comparison of guides: its row splits, its fit, and its symbolic check."""

import multiprocessing
import time
from itertools import combinations
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import sympy

from gepkit import SymbolicRegressor
from gepkit.formula.simple_numbers import match_simple_number
from gepkit.neural import PIGP, SymbolicDPO, SymbolicGRPO
from gepkit.neural.utils import take_gradient_step

REFINEMENTS = {"PIGP": None, "DPO": SymbolicDPO(), "GRPO": SymbolicGRPO()}
ARMS = ["no guide", *REFINEMENTS]
PROOF_TIMEOUT = 10
_DIGITS = 9


class RowRanges(NamedTuple):
    search: range = range(40_000)
    refinement: range = range(40_000, 80_000)
    reporting: range = range(80_000, 120_000)


class RowSplits:
    """A law's rows. Those for reporting have no noise, and can be read only once."""

    def __init__(self, law, ranges, rng):
        for (name, rows), (other_name, other_rows) in combinations(ranges._asdict().items(), 2):
            if not set(rows).isdisjoint(other_rows):
                raise ValueError(f"The {name} rows overlap the {other_name} rows.")
        X, y = law._replace(n_rows=max(rows.stop for rows in ranges)).draw(rng)
        self.search, self.refinement = ((X[rows], y[rows]) for rows in map(np.array, ranges[:2]))
        reporting = X[np.array(ranges.reporting)]
        self._unread = [(reporting, law(reporting))]

    def read_reporting_rows(self):
        if not self._unread:
            raise RuntimeError("The reporting rows have already been read.")
        return self._unread.pop()


def run_cell(law, arm, seed, evaluations, ranges, prover):
    """All arms get the same rows, seed, budget and, if they have a guide, first beam."""
    rows = RowSplits(law, ranges, np.random.default_rng([seed, *law.name.encode()]))
    refinement = REFINEMENTS.get(arm)
    guide = PIGP(refinement, refinement_rows=rows.refinement) if arm in REFINEMENTS else None
    regressor = SymbolicRegressor(None, evaluations, random_state=seed, verbose=False, guide=guide)
    start = time.process_time()
    with patch("gepkit.neural.refinement.take_gradient_step", wraps=take_gradient_step) as updates:
        model = regressor.fit(*rows.search).model_
    seconds = time.process_time() - start
    X, y = rows.read_reporting_rows()
    r2 = float(np.nan_to_num(1 - np.mean((model.predict(X) - y) ** 2) / np.var(y), nan=-np.inf))
    return {
        "formula": str(model),
        "evaluations": regressor.n_evaluations_,
        "updates": updates.call_count,
        "seconds": seconds,
        "r2": r2,
        # A formula with a numerical error is already refuted.
        "proof": prover.prove_identity(model, law) if r2 > 1 - 1e-12 else "refuted",
    }


def warm_up_guides():
    """Compile and import, so that no cell's time includes that."""
    X = np.random.default_rng(0).uniform(1, 2, (50, 2))
    SymbolicRegressor(None, 3000, verbose=False, guide="grpo").fit(X, np.sin(9 * X.prod(axis=1)))


class Prover:
    """Runs SymPy in another process, which is replaced if a proof times out."""

    def __init__(self, timeout=PROOF_TIMEOUT):
        self._timeout, self._pool = timeout, None

    def prove_identity(self, model, law):
        if self._pool is None:
            self._pool = multiprocessing.get_context("spawn").Pool(1)
            self._pool.apply(_is_identity, (sympy.S.One, sympy.S.One, {}))  # Imports, untimed.
        names = dict(zip(map(sympy.Symbol, model.inputs), law.symbols, strict=True))
        positive = {
            s: sympy.Dummy(positive=True)
            for s, low in zip(law.symbols, law.bounds[0], strict=True)
            if low >= 0
        }
        formula = model.to_sympy().xreplace(names)
        proof = self._pool.apply_async(_is_identity, (formula, law.truth, positive))
        try:
            return "proved" if proof.get(self._timeout) else "not proved"
        except multiprocessing.TimeoutError:
            self.close()
            return "timed out"

    def close(self):
        if self._pool is not None:
            self._pool.terminate()
            self._pool = None


def _is_identity(formula, truth, assumptions):
    """Compare with floats replaced by exact numbers. An overall factor, such as 1/sqrt(2*pi), must
    agree to nine digits."""
    formula, truth = (
        _rationalise_expression(side).xreplace(assumptions) for side in (formula, truth)
    )
    ratio = sympy.simplify(formula / truth)
    return bool(ratio.is_number and abs(ratio.evalf() - 1) < 10**-_DIGITS)


def _rationalise_expression(expression):
    def rationalise_float(number):
        if (
            simple := match_simple_number(float(f"{number:.15g}"))
            or match_simple_number(float(number))
        ) is None:
            return sympy.Rational(f"{number:.{_DIGITS + 3}g}")
        return sympy.sign(number) * sympy.Rational(simple.fraction) * sympy.pi**simple.pi_power

    return expression.xreplace(
        {number: rationalise_float(number) for number in expression.atoms(sympy.Float)}
    )
