"""The policy gradient alone on Nguyen's laws, against the standard one and random sampling.

    python benchmarks/policy.py DATA [--arms risk-seeking plain random] [--seeds 10]

No constant is fitted: genes hold only + - * / sin cos exp log and the inputs. `search.py` describes
DATA, and docs/performance.md the rule by which a law is recovered.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from known_laws import is_recovered, read_laws

from gepkit.neural import PolicyGradient

ARMS = {
    "risk-seeking": PolicyGradient(),
    "plain": PolicyGradient(risk=1, skips_repeats=False),
    "random": PolicyGradient(learning_rate=0),
}
TARGET_RECOVERY_RATE = 0.84


def run_trial(policy, law, evaluations, seed):
    rng = np.random.default_rng([seed, *law.name.encode()])
    start = time.process_time()
    result = policy.search(*law.draw(rng), max_evaluations=evaluations, random_state=rng)
    seconds = time.process_time() - start
    return law.name, is_recovered(result.model, law, rng), result.n_evaluations, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--evaluations", type=int, default=2_000_000)
    options = parser.parse_args()
    laws, is_below_target = read_laws(options.data / "nguyen.csv", n_rows=20), False
    for arm in options.arms:
        runs = []
        for seed in range(options.seeds):
            runs += [run_trial(ARMS[arm], law, options.evaluations, seed) for law in laws]
            print(
                f"{arm}, seed {seed}:",
                *(f"{n:,}" if recovered else "-" for _, recovered, n, _ in runs[-len(laws) :]),
                flush=True,
            )
        table = pd.DataFrame(runs, columns=["law", "recovered", "evaluations", "seconds"])
        by_law = table.groupby("law", sort=False)["recovered"].sum().tolist()
        speed = table["evaluations"].sum() / table["seconds"].sum()
        print(
            f"{arm}: recovered {sum(by_law)} of {len(table)} ({table['recovered'].mean():.1%}); "
            f"by law {by_law}; {speed:,.0f} evaluations a second.",
            flush=True,
        )
        is_below_target |= (
            arm == "risk-seeking" and table["recovered"].mean() < TARGET_RECOVERY_RATE
        )
    raise SystemExit(bool(is_below_target))


if __name__ == "__main__":
    main()
