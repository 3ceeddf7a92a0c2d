"""Compare no guide, PIGP, DPO and GRPO at matched budgets. Run it again to resume.

    python benchmarks/guides.py LAWS DIRECTORY [--ten] [--evaluations N] [--noise ...] [--seeds N]
    python benchmarks/guide_table.py DIRECTORY

LAWS is laid out like the files in `benchmarks/laws`. DIRECTORY gets a raw record for each cell, the
table, and a manifest, from which the second command rebuilds and checks the table.
"""

import argparse
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from guide_cells import ARMS, Prover, RowRanges, run_cell, warm_up_guides
from guide_table import compute_digest, format_table, list_cells, make_record_name
from known_laws import read_laws

import gepkit
from gepkit.neural.weights import DEFAULT_WEIGHTS
from gepkit.utils.files import write_atomically

# The published comparison does not name its ten equations. These are a likely set.
TEN_EQUATIONS = ["I.6.2a", "I.12.5", "I.18.14", "I.39.1", "I.43.16"]
TEN_EQUATIONS += ["I.43.31", "II.4.23", "II.21.32", "II.35.21", "II.38.3"]


def compare_guides(laws_file, output_directory, names, evaluations, noises, n_seeds, ranges):
    laws = {law.name: law for law in read_laws(laws_file)}
    if unknown := set(names or ()).difference(laws):
        raise SystemExit(f"{laws_file} has no law {min(unknown)!r}.")
    source = sorted(Path(gepkit.__file__).parent.rglob("*.py"))
    source += [Path(__file__).with_name(name) for name in ("guide_cells.py", "known_laws.py")]
    plan = {
        "laws": names or list(laws),
        "arms": ARMS,
        "noises": noises,
        "seeds": list(range(n_seeds)),
        "evaluations": evaluations,
        "rows": {name: [rows.start, rows.stop] for name, rows in ranges._asdict().items()},
        "sha256": {
            "laws": compute_digest(laws_file),
            "weights": compute_digest(DEFAULT_WEIGHTS),
            "source": compute_digest(*source),
        },
        "versions": {module.__name__: module.__version__ for module in (gepkit, np, torch)},
    }
    (output_directory / "records").mkdir(parents=True, exist_ok=True)
    if not (output_directory / "plan.json").exists():
        write_json(output_directory / "plan.json", plan)
    elif json.loads((output_directory / "plan.json").read_bytes()) != plan:
        raise SystemExit(f"{output_directory} has results of other settings or code. Use another.")
    with closing(Prover()) as prover:
        for cell in list_cells(plan):
            if not (path := output_directory / make_record_name(cell)).exists():
                law = laws[cell["law"]]._replace(noise=cell["noise"])
                result = run_cell(law, cell["arm"], cell["seed"], evaluations, ranges, prover)
                write_json(path, cell | result)
    write_atomically(
        output_directory / "table.md", (table := format_table(output_directory, plan)).encode()
    )
    files = ["plan.json", "table.md", *map(make_record_name, list_cells(plan))]
    write_json(
        output_directory / "manifest.json",
        {name: compute_digest(output_directory / name) for name in files},
    )
    return table


def write_json(path, document):
    write_atomically(path, json.dumps(document, indent=1).encode())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laws", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--ten", action="store_true", help="only the ten Feynman equations")
    parser.add_argument("--evaluations", type=int, default=100_000)
    parser.add_argument("--noise", type=float, nargs="+", default=[0.0, 0.01, 0.05, 0.1])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warm_up_guides()
    budget = options.evaluations, options.noise, options.seeds
    print(
        compare_guides(
            options.laws,
            options.output_directory,
            TEN_EQUATIONS if options.ten else None,
            *budget,
            RowRanges(),
        )
    )


if __name__ == "__main__":
    main()
