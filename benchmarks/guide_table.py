"""Rebuild the table of a comparison of guides from its raw records, and check every hash.

python benchmarks/guide_table.py DIRECTORY
"""

import argparse
import hashlib
import json
from itertools import product
from pathlib import Path
from statistics import mean
from urllib.parse import quote

FUNCTIONAL_R2 = 0.99
HEADER = "| Noise | Arm | Cells | Exact | Functional | Unproved | Refined | Evaluations | Seconds |"


def compute_digest(*paths):
    return hashlib.sha256(b"".join(Path(path).read_bytes() for path in paths)).hexdigest()


def list_cells(plan):
    choices = product(plan["noises"], plan["seeds"], plan["laws"], plan["arms"])
    return [dict(zip(("noise", "seed", "law", "arm"), cell, strict=True)) for cell in choices]


def make_record_name(cell):
    return "records/" + quote("{law}_{noise}_{seed}_{arm}.json".format(**cell), safe="")


def format_table(output_directory, plan):
    records = [
        json.loads((output_directory / make_record_name(cell)).read_bytes())
        for cell in list_cells(plan)
    ]
    lines = [HEADER, "| --- " * 9 + "|"]
    for noise, arm in product(plan["noises"], plan["arms"]):
        group = [record for record in records if (record["noise"], record["arm"]) == (noise, arm)]
        n_exact = sum(record["proof"] == "proved" for record in group)
        n_functional = sum(record["r2"] >= FUNCTIONAL_R2 for record in group)
        n_unproved = sum(record["proof"] in ("not proved", "timed out") for record in group)
        n_refined = sum(record["updates"] > 0 for record in group)
        evaluations, seconds = (mean(r[key] for r in group) for key in ("evaluations", "seconds"))
        lines.append(
            f"| {noise:g} | {arm} | {len(group)} | {n_exact} | {n_functional} | {n_unproved} "
            f"| {n_refined} | {evaluations:,.0f} | {seconds:.2f} |"
        )
    return "\n".join(lines) + "\n"


def rebuild_table(output_directory):
    manifest = json.loads((output_directory / "manifest.json").read_bytes())
    plan = json.loads((output_directory / "plan.json").read_bytes())
    for name in ("plan.json", "table.md", *map(make_record_name, list_cells(plan))):
        if not (output_directory / name).exists() or compute_digest(
            output_directory / name
        ) != manifest.get(name):
            raise SystemExit(f"{name} is missing, or does not match the manifest.")
    if (table := format_table(output_directory, plan)).encode() != (
        output_directory / "table.md"
    ).read_bytes():
        raise SystemExit("table.md does not match the records.")
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    print(rebuild_table(parser.parse_args().output_directory))
