"""The risk-seeking policy gradient, as a standalone search and as a guide."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gepkit.data.tables import validate_training_data
from gepkit.formula.expression import Formula, Symbol, build_tree
from gepkit.functions import BUILTINS, Builtin, builtin_named
from gepkit.model.model import Model
from gepkit.neural.decoding import Likelihood, compute_likelihood, embed_context, sample_genes
from gepkit.neural.utils import (
    get_device,
    make_seeded_network,
    require_integer_fields,
    take_gradient_step,
    use_single_thread,
)
from gepkit.neural.vocabulary import Genes, Vocabulary
from gepkit.search.guide_fitting import (
    BatchEvaluator,
    fit_scale_and_offset,
    make_unweighted_problem,
)
from gepkit.search.guide_protocol import Adviser, GuideProblem
from gepkit.search.problem.budget import Budget
from gepkit.utils.validation import require_integer, require_positive_number

_KOZA_FUNCTIONS = "+", "-", "*", "/", "sin", "cos", "exp", "log"
_GUIDE_ROWS, _GUIDE_INPUTS = 256, 16  # A sample keeps a batch fast, and the vocabulary small.
_HIDDEN_WIDTH = 32  # As in Petersen et al. (2021).
_EMBEDDING_DEVIATION = 0.3  # The sum of a slot's nine embeddings then has a variance near 1.
# Unless each restart is restricted differently, all converge on the same approximations.
_MAX_SIZE_FRACTIONS = 0.4, 0.6, 1.0, 0.5, 0.8  # For each restart in turn.
_DISABLE_PROBABILITIES = {1: 0.6, 2: 0.2}  # By arity: a law needs few of the unary functions.
_ALWAYS_ENABLED = "add", "mul"
_REWARD_DIGITS = 11  # Equivalent formulas have equal rewards to this precision.
_EXACT_REWARD = 1 - 1e-12  # Only float64 rounding remains.
_SECONDS_PER_BATCH, _SECONDS_PER_GENE = 0.006, 1e-5  # Estimates, for the budget.


class Found(NamedTuple):
    """The result of `PolicyGradient.search`."""

    model: Model
    reward: float
    """`1/(1 + NRMSE)` on the given rows."""
    n_evaluations: int
    quantiles: list[float]
    """The 0.95 quantile of each batch's rewards."""


@dataclass(frozen=True)
class PolicyGradient:
    """A recurrent policy that is trained only on the best genes of each batch that it samples.

    Parameters
    ----------
    risk : the fraction of a batch to train on, with its lowest reward as the baseline.
        With 1 it is the standard policy gradient, whose baseline is the mean.
    skips_repeats : whether each reward is trained on only once, and the next best genes replace
        duplicates. Otherwise a policy soon converges on equivalent forms of its best formula.
    learning_rate : for Adam. With 0 there are no updates, which is random sampling.
    entropy_weight, entropy_decay : the entropy bonus, and its decay factor for each position.
    patience : the number of batches without improvement after which the policy restarts. Each
        restart has another size limit, most disable some functions, and half have a fixed root.
    max_size : the maximum number of symbols that a gene expresses.
    n_cycles, share, device : as for `PIGP`.
    """

    _: KW_ONLY
    batch_size: int = 1000
    risk: float = 0.05
    learning_rate: float = 0.01
    skips_repeats: bool = True
    entropy_weight: float = 0.15
    entropy_decay: float = 0.85
    patience: int = 20
    max_size: int = 30
    n_cycles: int = 3
    share: float = 0.3
    device: str = "cpu"

    def __post_init__(self) -> None:
        require_integer_fields(self, batch_size=1, patience=1, max_size=1, n_cycles=1)
        for name in ("risk", "share", "entropy_decay"):
            require_positive_number(name, getattr(self, name), 1)
        for name in ("learning_rate", "entropy_weight"):
            if value := getattr(self, name):
                require_positive_number(name, value)

    def search(
        self,
        X: Any,
        y: Any,
        functions: Iterable[str] = _KOZA_FUNCTIONS,
        max_evaluations: int = 2_000_000,
        random_state: Any = None,
    ) -> Found:
        """Search for a formula of the inputs alone, with no fitted constant, until one is exact."""
        budget = Budget(max_evaluations=require_integer("max_evaluations", max_evaluations))
        problem = make_unweighted_problem(*validate_training_data(X, y, None))
        builtins, rng = [*map(builtin_named, functions)], np.random.default_rng(random_state)
        trainer = PolicyTrainer(self, problem, builtins, rng, scaling=False)
        trainer.train_policy(budget)
        model = Model(trainer.best_formula, problem.names)
        return Found(model, trainer.best_reward, budget.evaluations, trainer.quantiles)

    def begin(self, problem: GuideProblem, functions: Collection[Builtin], rng: Any) -> Adviser:
        """Create a policy for one search, which gives every formula a scale and an offset."""
        sample = problem.draw_sample(_GUIDE_ROWS, _GUIDE_INPUTS, rng)
        builtins = [function for function in functions if function in BUILTINS]
        return PolicyTrainer(self, sample, builtins, rng, scaling=True)


class RecurrentPolicy(nn.Module):
    """A recurrent cell whose input is each slot's context in the tree."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        embeddings = _EMBEDDING_DEVIATION * torch.randn(vocabulary.n_embeddings, _HIDDEN_WIDTH)
        self.embeddings = nn.Parameter(embeddings)
        self.cell = nn.RNN(_HIDDEN_WIDTH, _HIDDEN_WIDTH, batch_first=True)
        self.output = nn.Linear(_HIDDEN_WIDTH, len(vocabulary.symbols))
        # Every arity starts equally likely, so that genes are neither trivial nor all full.
        arities = torch.tensor(vocabulary.arities)
        with torch.no_grad():
            self.output.weight.zero_()
            self.output.bias.copy_(-arities.bincount()[arities].log())

    def make_initial_state(self, n_genes: int) -> Tensor:
        return self.embeddings.new_zeros(n_genes, _HIDDEN_WIDTH)

    def forward(self, context: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        hidden, state = self.cell(embed_context(context, self.embeddings), state[None])
        return self.output(hidden), state[0]


class PolicyTrainer:
    """Trains a policy on one dataset, and restarts it when it stagnates."""

    def __init__(
        self,
        settings: PolicyGradient,
        problem: GuideProblem,
        functions: Collection[Builtin],
        rng: np.random.Generator,
        scaling: bool,
    ) -> None:
        self._settings, self._problem, self._rng = settings, problem, rng
        self._symbols: list[Symbol] = [*dict.fromkeys(functions), *problem.names, *[1.0] * scaling]
        self._evaluator = BatchEvaluator(problem, self._symbols, scaling)
        self.best_formula: Formula = (problem.names[0],)
        gene = [self._symbols.index(problem.names[0])]
        self.best_reward = float(self._compute_rewards(np.array([gene]))[0])
        self.quantiles: list[float] = []
        self._suggested: Formula = ()
        self._restart_policy(0)

    def _restart_policy(self, restart_index: int) -> None:
        settings, rng = self._settings, self._rng
        vocabulary = _draw_vocabulary(self._symbols, settings.max_size, restart_index, rng)
        self._policy = make_seeded_network(lambda: RecurrentPolicy(vocabulary), rng)
        parameters = self._policy.to(get_device(settings.device)).parameters()
        self._optimiser = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
        self._restart_index, self._policy_best_reward, self._n_stale_batches = restart_index, 0.0, 0
        self._trained_rewards: set[float] = set()

    def advise(self, budget: Budget, population: Callable[[], Iterable[Formula]]) -> list[Formula]:
        """Continue training, and return the best formula if it is new."""
        self.train_policy(budget)
        if self.best_formula == self._suggested:
            return []
        self._suggested = self.best_formula
        formula = fit_scale_and_offset(build_tree(self.best_formula), self._problem)
        return [formula] if formula else []

    @use_single_thread()
    def train_policy(self, budget: Budget) -> None:
        """Sample batches and train on them, until a gene is exact or the budget is spent."""
        while self.best_reward < _EXACT_REWARD:
            n_affordable = (budget.seconds_left - _SECONDS_PER_BATCH) / _SECONDS_PER_GENE
            if (count := min(self._settings.batch_size, budget.evaluations_left, n_affordable)) < 1:
                return
            genes = sample_genes(self._policy, int(count), self._rng)
            rewards = self._compute_rewards(genes)
            budget.record_usage(len(genes), _SECONDS_PER_BATCH + _SECONDS_PER_GENE * len(genes))
            self._update_policy(genes, rewards)
            self._record_batch(genes, rewards)

    def _compute_rewards(self, genes: Genes) -> NDArray[np.float64]:
        """Return `1/(1 + NRMSE)` for each gene, or 0 if it is undefined on some row."""
        return np.nan_to_num(1 / (1 + self._evaluator.compute_nrmse(genes)))

    def _update_policy(self, genes: Genes, rewards: NDArray[np.float64]) -> None:
        settings, eligible = self._settings, np.arange(len(genes))
        if settings.skips_repeats:
            distinct, indices = np.unique(rewards.round(_REWARD_DIGITS), return_index=True)
            eligible = indices[[r not in self._trained_rewards for r in distinct.tolist()]]
        if not (len(eligible) and settings.learning_rate):
            return
        top, advantages = compute_risk_advantages(rewards[eligible], settings.risk, len(genes))
        self._trained_rewards.update(rewards[eligible[top]].round(_REWARD_DIGITS).tolist())
        likelihood = compute_likelihood(self._policy, genes[eligible[top]])
        weights = torch.as_tensor(advantages).to(likelihood.entropies)
        take_gradient_step(self._optimiser, compute_reinforce_loss(likelihood, weights, settings))

    def _record_batch(self, genes: Genes, rewards: NDArray[np.float64]) -> None:
        self.quantiles.append(float(np.quantile(rewards, 0.95)))
        if (reward := float(rewards.max())) > self.best_reward:
            self.best_formula = self._policy.vocabulary.decode_gene(genes[rewards.argmax()])
            self.best_reward = reward
        self._n_stale_batches += 1
        if reward > self._policy_best_reward:
            self._policy_best_reward, self._n_stale_batches = reward, 0
        if self._n_stale_batches >= self._settings.patience:
            self._restart_policy(self._restart_index + 1)


def _draw_vocabulary(
    symbols: Sequence[Symbol], max_size: int, restart_index: int, rng: np.random.Generator
) -> Vocabulary:
    """Limit the size, fix the root on odd restarts, and disable some functions on all restarts."""
    size = math.ceil(max_size * _MAX_SIZE_FRACTIONS[restart_index % len(_MAX_SIZE_FRACTIONS)])
    if not restart_index:
        return Vocabulary(symbols, size)
    optional = [s for s in symbols if isinstance(s, Builtin) and s.name not in _ALWAYS_ENABLED]
    roots = [function for function in optional if function.arity == 1 < size]
    root = roots[restart_index // 2 % len(roots)] if roots and restart_index % 2 else None
    disabled = [f for f in optional if f != root and rng.random() < _DISABLE_PROBABILITIES[f.arity]]
    return Vocabulary(symbols, size, disabled, root)


def compute_risk_advantages(
    rewards: NDArray[np.float64], risk: float, batch_size: int
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the indices of the top `risk` fraction of a batch, and their advantages.

    Advantages are scaled to a mean magnitude of 1, since rewards converge as the fit improves.
    """
    top = np.argsort(-rewards, kind="stable")[: math.ceil(risk * batch_size)]
    advantages = rewards[top] - (rewards[top[-1]] if risk < 1 else rewards.mean())
    return top, advantages / (np.abs(advantages).mean() or 1)


def compute_reinforce_loss(
    likelihood: Likelihood, advantages: Tensor, settings: PolicyGradient
) -> Tensor:
    """Return the REINFORCE loss, with an entropy bonus that decays with position."""
    positions = torch.arange(likelihood.entropies.shape[1]).to(advantages)
    bonus = settings.entropy_weight * (likelihood.entropies @ settings.entropy_decay**positions)
    return -(advantages * likelihood.log_probabilities.sum(1) + bonus).mean()
