"""The tuned numbers of the search's Python side. `kernels.settings` has the compiled loop's.

Log-likelihoods are in nats. "Seconds" are estimated from operation counts and never read from a
clock, so that a seed reproduces a run. `benchmarks/ablation.py` measures each heuristic.
"""

# Budget and schedule.
DEFAULT_WORK = 8.0  # Seconds of evolution. With refinement, a fit takes about ten.
EVALUATION_SECONDS = 7e-7, 1e-9, 1e-10  # Measured: fixed, per row, and per row and gene.
NODE_SECONDS = 2.4e-5, 7e-9  # Measured for a node evaluation in refinement: fixed, and per row.
SHAPE_PROOF_NODES = 2.4  # An interval bound on one node takes as long as this many evaluations.
MAX_EVALUATION_RATE = 2e6  # Per second, under any configuration.
BATCH_SECONDS = 0.004  # Between inspections of a population; this bounds the response to Ctrl-C.
REFINER_BATCHES = 4  # A refiner progresses slowly, so it is inspected this much less often.
EPOCH_FRACTION = 0.02  # Of the work so far: late results matter less, and messages cost the same.
MAX_EPOCH_SECONDS = 0.5  # Bounds the delay of progress reports.
MIN_EPOCH_EVALUATIONS = 10_000  # Shorter epochs are dominated by their messages.
REFINER_WEIGHT = 25.0, 0.3, 6.0  # A refiner's epoch length per relative RMS error, and its bounds.
PRIORS_INTERVAL = 1.5, 0.03  # The priors are updated at geometric intervals: factor, seconds.
VALIDATION_SECONDS_PER_ROW = 1e-6  # Between checks on all rows, so that they take a tenth.
INTERRUPT_SECONDS = 0.3  # For measuring the front after Ctrl-C.

# Rows.
MAX_SAMPLE_ROWS = 5000  # More rows slow refinement, and seldom change the choice.
MAX_COUNTEREXAMPLES = 16  # Rows added to the sample when the full dataset refutes a formula.
COUNTEREXAMPLE_RATIO = 100.0  # An exact formula is refuted at this multiple of rounding error.
REFIT_NODE_ROWS = 2_000_000  # The final fit on more rows takes about a tenth of a second.

# Score.
NATS_PER_NODE = 2.0  # What a node gains by chance, as the best of many.
SMALL_SAMPLE_NATS = 16.0  # Divided by the row count: on few rows, chance gains more.
MAX_EVIDENCE_ROWS = 2000  # Beyond this, more rows do not justify a longer formula.
LINE_SIZE = 5  # So few formulas are this small that four or five rows can justify one.
MAX_NODE_COST = 0.3  # For such a formula, and for any formula inside an island.
CLASS_NODE_WEIGHT = 0.6  # Classes have no law to recover, and a row carries little information.
FUNCTION_SURCHARGE, DIVISION_SURCHARGE = 0.5, 0.2  # In nodes: the simpler of equal fits wins.
UNITS_SURCHARGE = 2.0  # In nodes, for a formula whose constants need units.
POLE_PENALTY = 2.0  # On the risk, for a pole between the rows, which probes seldom hit.
PRESS_RIDGE = 1e-8  # Shrinks the prediction for a row of leverage 1 to the constant.
MAX_ROW_INFLUENCE = 20.0  # On PRESS, since nothing predicts the first row of a steep decay.
INFEASIBLE_RISK_FACTOR = 100.0  # For a constant that the constraints exclude: any fit beats it.

# Refinement queue.
REFINEMENT_FRACTION = 0.07  # Of the work, for fitting linkers, and again for refining.
INITIAL_REFINEMENT_SECONDS, FINAL_REFINEMENT_SECONDS = 0.02, 0.04
MAX_REFINEMENT_DEFICIT = 0.2  # In seconds. Reached only if promising formulas break constraints.
SMALL_FORMULA_SIZE = 20  # A formula that may shrink to this size could be a law.
REFINABLE_RISK_RATIO = 1.5  # To the front's risk at that size; refinement may close such a gap.
BREAKTHROUGH_RISK_RATIO = 0.01  # A formula with so little risk is refined even with no time left.
QUANTIZATION_SLACK_NODES = 4  # How much worse a formula may score for having simple constants.
DENOISING_RANGE = 1e-5, 0.9  # Unexplained fractions at which the best formula stands in for y.

# Refinement.
MAX_LAW_SIZE = 30  # A larger formula is most likely an approximation, and gets fewer steps.
MAX_PRUNED_SIZE = 45  # Pruning is quadratic in the size.
MAX_PRUNING_TRIALS = 3  # The first-order ranking is seldom wrong further down.
MAX_REFINEMENT_ROUNDS = 4  # Quantization and simplification have converged by then.
LAW_STEPS, TRIAL_STEPS = 25, 4  # Of Levenberg-Marquardt: to convergence, and for a comparison.
DAMPINGS = 0.0, 1e-6, 1e-4, 1e-2, 1.0, 30.0  # Tried in turn; Gauss-Newton usually succeeds.
MIN_STEP_NATS = 0.02  # A step that is predicted to gain less is not taken.
MAX_STEP_DOUBLINGS = 4  # IRLS weights overestimate curvature, which shortens steps.
LINK_ITERATIONS, IRLS_ITERATIONS = 2, 5  # For a nonlinear link, and for a nonquadratic loss.
MULTISTART_STAGES = (2048, 48, 0), (160, 48, 4), (16, 256, 16)  # Starts, rows and steps.
MULTISTART_LOG_SPREAD, MULTISTART_NEGATIVE_PROBABILITY = 3.5, 0.25  # Magnitudes are rough guesses.
MAX_QUANTIZATION_DEVIATIONS = 3.0  # Beyond this, the data can tell a simple value apart.
PI_NATS = 3.0  # How much rarer pi is outside an angle.
APPROXIMATION_NATS = 4.0  # How much rarer a simple value, 0 and 1 aside, is in a large formula.
PRIOR_WIDTH = 16  # A measured constant lies within d of x with probability d/(PRIOR_WIDTH*x).
ROUNDING_TOLERANCE = 0.05  # What rounding a constant may add to the loss, in average rows.

# Noise model.
FEW_ROWS = 300  # Up to this, heteroscedastic noise misleads evolution, and not only selection.
UNWEIGHTED_FRACTION = 0.6  # Of the budget, before such rows are searched again with weights.
MIN_NOISE_NATS, MIN_NOISE_NATS_PER_ROW = 10.0, 0.05  # Evidence that a noise model must have.
NOISE_KNEE_QUANTILES, NOISE_POWERS = (0.1, 0.3, 0.6, 0.9), (0.5, 1.0)  # A coarse grid suffices.
REWEIGHTING_SECONDS = 0.025  # For refining each small formula under the weights.

# Restart policy. No configuration suits every law, so each run draws one entry of each tuple.
FUNCTION_WEIGHTS = {"add": 12, "sub": 12, "mul": 16, "div": 12, "square": 5, "sqrt": 3, "exp": 3}
FUNCTION_WEIGHTS |= {"sin": 3, "cos": 3, "log": 2, "tanh": 1, "asin": 1, "acos": 1, "pow": 1}
OTHER_FUNCTION_WEIGHT = 3  # The weights follow how often laws use each function.
LINK_WEIGHTS = {0: 8, 1: 9, -1: 4, 2: 4, -2: 3}  # By power: products and sums are commonest.
HEAD_FUNCTION_PROBABILITY = 0.6  # Keeps new genes short.
RELEVANT_INPUT_WEIGHT = 4  # Against 1 or 2 for an input that fails the screen.
ROWS_PER_GENE = 4  # With fewer, the linker interpolates.
REFINER_PERIOD = 4  # One island in so many is a refiner.
EXPLORER_ROWS = 64, 64, 128, 256  # Only the first is used once the noise is known to be small.
NOISY_FRACTION = 1e-3  # Unexplained fractions above this may be noise.
EXPLORER_GENES, EXPLORER_SIZES = (2, 3, 4, 6, 6), (22, 32, 80)  # Laws are short.
EXPLORER_TUNINGS = 0, 0.15, 0.3, 0.5  # Tuning finds constants, but slows evolution.
EXPLORER_PARSIMONIES = 0, 0.03, 0.03, 0.1, 0.1, 0.25  # Keeps approximations from displacing laws.
EXPLORER_RELATIVE_POWERS = 0, 0.5, 1  # Relative errors expose the structure of small values.
STALL_EVALUATIONS = 5000, 30_000  # For an explorer and a refiner. A restart beats waiting longer.
STALL_NODES, STALL_PARSIMONY = 2, 0.1  # Smaller gains, in node costs and parsimony, are a stall.
REFINER_ROWS, REFINER_TUNING_PROBABILITY = 2048, 0.1  # An approximation needs many rows.
REFINER_RESUME_PROBABILITY, REFINER_GENE_RETENTION = 0.5, 0.7  # To escape a local optimum.
REFINER_PRODUCT_PROBABILITY = 0.3  # Most tables without a law suit a sum.
TYPICAL_COEFFICIENT = 2.0  # Sets a refiner's ridge: an exponent, or a term's spread over y's.
MAX_OVERCONFIDENCE = 20.0  # Bounds the node cost where a loss knows more noise than its weights.
SELECTION_OPTIMISM = 1 / 3  # Of the node cost, by which an island underestimates its error.
MIGRATION_PROBABILITY, GUESS_MIGRATION_PROBABILITY = 0.4, 0.08  # The rest start from nothing.
LINKER_INHERITANCE_PROBABILITY = 0.75  # Otherwise the immigrants try another link function.
ADVISED_ISLAND_FRACTION = 0.25  # The others stay independent, in case a guide is wrong.
DENOISING_PROBABILITY = 0.5  # A denoised target removes a link's bias, but inherits the formula's.
EXPONENTIAL_PROBABILITY = 0.25  # Of a product's genes being exponents, as in a rate law.
OFFSET_PROBABILITY, FACTOR_PROBABILITY = 0.3, 0.6  # Of removing a separable term or factor.
MONOMIAL_PROBABILITY = 0.5  # Of dividing by a power law instead.
DERIVED_INPUT_COUNTS = 1, 1, 2  # Few, so that they do not dilute the inputs.
MONOTONIC_OMISSION_PROBABILITY = 0.15  # Data may contradict an input's required direction.

# Dimensional analysis.
DIMENSIONLESS_PROBABILITY = 0.85  # Of a run seeing only groups; a constant may carry units.
UNCERTAIN_DIMENSIONLESS_PROBABILITY = 0.5  # While the best formula needs such a constant.
DIFFERENCE_PROBABILITY = 0.25  # Laws often hold the difference of two like quantities.
INVERSION_PROBABILITY = 0.3  # A law may be shorter in a group's reciprocal.
MAX_IRRELEVANT_BASIS_INPUTS = 8  # Keeps the number of groups small on a wide table.

# Priors.
SCREEN_ROWS, SCREEN_BINS = 2000, 6  # Enough to detect a weak or nonmonotonic effect.
SCREEN_MARGIN = 2.4  # Per log of the input count: about one irrelevant input passes.
MAX_POWER_LAW_INPUTS, POWER_LAW_ROWS, POWER_LAW_ROWS_PER_TERM = 10, 1000, 3  # A quadratic fit.
POWER_LAW_NOISE_QUANTILE = 0.1  # Below this magnitude, the logarithm of y is mostly noise.
MONOMIAL_KIND_THRESHOLDS = 0.55, 0.8  # Cumulative: separate powers, one term, perturbed slopes.
CURVATURE_CUTOFF_RANGE, EXTRAPOLATION_RANGE = (0.1, 0.7), (1, 3)  # Drawn, for diversity.
HALF_POWER_PROBABILITY = 0.1  # Outside a root's linker, laws seldom have one.
MIN_GROUP_CURVATURE, MAX_GROUP_MISFIT = 0.6, 0.15  # A group must dominate, with integer powers.
MAX_MOTIFS, MOTIF_SIZES, MIN_MOTIF_COUNT = 4, range(3, 15), 3  # Subtrees that the front shares.
SEPARATION_TOLERANCE, MAX_OFFSET_NATS = 0.02, 4.0  # How near, to how simple a value.

# Forms. Short turns come first, while each part misleads the others.
FIRST_TURN_FRACTION, TURN_GROWTH, MAX_TURN_FRACTION = 0.015, 1.25, 0.25
FORM_NEWTON_STEPS = 12  # For inverting the form on each row.
FORM_SMALLEST_TRIED, FORM_STRIDE = 6, 3  # Of a part's front: its smallest, then every third.
