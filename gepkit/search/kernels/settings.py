"""The tuned numbers of the compiled search.

Numba freezes them when it compiles, and its cache does not detect an assignment. To override one,
assign it before any other module of the search is imported, and use a new `NUMBA_CACHE_DIR`.
"""

import math

# Population
POPULATION_SIZE = 64  # Small, so that an island converges, and restarts, within milliseconds.
HEAD_LENGTH = 11  # A gene holds one term or factor, and the linker combines them.
MAX_GENES = 14  # Memory and the cost of a sweep grow with its square.
MIN_SCORE_GAIN = 1e-4  # Tuning the same gene again gains less, and must not count as progress.
REPLACES_DUPLICATES = True  # A child competes with its duplicate, which preserves diversity.
DUPLICATE_ERROR_TOLERANCE = 1e-5  # Errors that agree this closely indicate equivalent formulas.

# Parsimony, in nodes
LINK_NODES = 3  # A gene adds a coefficient, its application, and the linking operator.
TUNED_CONSTANT_NODES = 2  # A fitted constant can overfit more than a simple constant can.

# Variation
RANDOM_GENE_PROBABILITY = 0.1  # Introduces genes that are unrelated to the population's.
MAX_RANDOM_HEAD_LENGTH = 6  # Longer random genes are rarely useful.
MAX_VARIATION_ATTEMPTS = 20  # Many variations change no expressed symbol, or overflow the gene.
REPLACEMENT_PROBABILITY = 0.3  # Otherwise a new gene competes with its source in the regression.
LINEAR_VARIATION_PROBABILITY = 0.27  # Classic operators disrupt more than subtree operators do.
# Point mutation, which disrupts least; inversion; IS and RIS transposition; one- and two-point
# recombination.
LINEAR_OPERATOR_WEIGHTS = 65, 7, 7, 7, 7, 7
MAX_TRANSPOSON_LENGTH = 3  # Ferreira's value.
# Replace the root or a subtree; wrap a subtree or the root, which retains what the parent has.
SUBTREE_OPERATOR_WEIGHTS = 15, 35, 40, 10
# A subtree of the parent or of the donor; the whole donor; a random terminal or tree.
SUBTREE_SOURCE_WEIGHTS = 20, 15, 10, 30, 25
MAX_RANDOM_SUBTREE_HEAD_LENGTH = 3  # A larger subtree rarely fits in the gene.
# The constants of physical laws. A repeated value is drawn more often.
SIMPLE_CONSTANTS = 1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 0.5, 3.0, 4.0, math.pi, 2 * math.pi

# Offspring whose constants are tuned
TUNED_VARIATION_PROBABILITY = 0.3  # The others are copies, since a good gene deserves the cost.
TUNED_REPLACEMENT_PROBABILITY = 0.9  # A tuned gene is nearly collinear with its source.
COPY_INSERTION_PROBABILITY = 0.9  # Without a new constant, a copy is probably at its optimum.
VARIANT_INSERTION_PROBABILITY = 0.15  # A varied gene is already new.
REPEATED_INSERTION_PROBABILITY = 0.15  # Some laws need two constants at once, as in `a*u + b`.
UNARY_REPLACEMENT_PROBABILITY = 0.4  # Lets a template replace a function, as `u**c` does `sqrt`.
TUNING_SLACK_NODES = 6  # Pruning may lower the cost after tuning, so the threshold is lenient.

# Templates that insert a constant `c` at a subtree `u`: (text, power, log_range, weight). The
# initial magnitude of `c` is |u|**power times a factor within exp(±log_range), or 1 for range 0.
ARITHMETIC_TEMPLATES = (
    ("c*u", 0, 0, 12),
    ("c*u", 0, 3, 3),
    ("c*u", -1, 2, 3),
    ("u + c", 1, 2, 14),
    ("u**c", 0, 0, 4),
    ("u**c", 0, 1.5, 2),
    ("1/(u + c)", 1, 2, 5),
)
# For a function `f`, the last item is a fraction of the weight of `f` itself.
SHIFT_TEMPLATES = ("f(u + c)", 1, 2, 0.5), ("f(c - u)", 1, 2, 0.25)
SCALE_TEMPLATES = ("f(c*u)", -1, 2.2, 1), ("f(c/u)", 1, 2.2, 0.25)
BINARY_TEMPLATES = ("f(u, c)", 1, 2, 0.5), ("f(c, u)", 1, 2, 0.5)
MAX_CONSTANT = 1e30  # Leaves a margin below float32's overflow.

# Levenberg-Marquardt
MAX_TUNED_CONSTANTS = 4  # Each costs a Jacobian column at every step.
MAX_TUNING_STEPS = 12  # The refinement stage completes the fit in float64.
INITIAL_DAMPING = 1e-3  # Nearly a Gauss-Newton step.
DAMPING_DECREASE, DAMPING_INCREASE = 5, 10  # Asymmetric, so that the damping does not cycle.
MIN_RETRY_DAMPING = 0.02  # With less, the step after a rejected one is nearly the same.
MAX_DAMPING = 50.0  # With more, a step is too short to matter.
MIN_STEP_GAIN_NODES = 0.25  # A step must be predicted to gain this fraction of a node's cost.
CONTINUATION_RATIO = 0.5  # A start that uses all its steps to halve the error has not converged.

# Numerical rank, as the fraction of a vector's squared norm that a projection leaves
ROUNDING_TOLERANCE = 1e-10  # Less is float32 rounding noise.
COLLINEARITY_TOLERANCE = 1e-7  # A smaller pivot makes the sweep unstable.
REORTHOGONALISATION_THRESHOLD = 1e-6  # With less, one Gram-Schmidt pass loses orthogonality.
RANK_TOLERANCE = 1e-20  # Less is float64 rounding noise.

# Extrapolation probes
PROBE_CENTRE_COUNT = 512  # One block of the evaluator.
PROBE_OFFSET_RANGE = -0.2, 0.5  # Relative to the distance to another row: where new data lie.
PROBE_STEP = 0.03  # In the same unit: short enough that a smooth function is linear over it.
CROSSOVER_PROBE_FRACTION = 0.3  # Of the inputs, taken from another row to break correlations.
MAX_GENE_CURVATURE = 0.01  # Relative to the gene's range. More indicates memorised rows.
MIN_FACTOR_RATIO = 1.5  # A factor that varies less matters only under an extreme exponent.
PROBE_RANGE_MARGIN = 3  # In target ranges. A prediction further out indicates a pole.
CURVATURE_QUANTILE = 0.8  # Ignores the few probes near a true pole.
MAX_PROBE_PENALTY = 10.0  # Bounded, since a true law can have a pole near the data.
CROSSOVER_RANGE_MARGIN = 5.0  # In target ranges. Wider, since these rows are further from the data.
CROSSOVER_PENALTY = 1.25  # Mild, since the inputs may never occur in those combinations.
