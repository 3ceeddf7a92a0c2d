"""`gepkit train`."""

import csv
import json
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from gepkit.cli.outputs import check_output_paths, print_note
from gepkit.formula import text
from gepkit.formula.expression import Formula
from gepkit.neural.pretraining.assessment import assess_transformer
from gepkit.neural.pretraining.fingerprints import Fingerprints
from gepkit.neural.pretraining.trainer import TrainingSettings, TransformerTrainer
from gepkit.neural.transformer import Dimensions
from gepkit.neural.utils import get_device
from gepkit.neural.weights import save_transformer
from gepkit.utils.validation import prefix_errors

_CHECKPOINT_SECONDS = 60


def run_train(options: Namespace) -> None:
    """Train, test on held-out formulas, and write the weights with their model card."""
    checkpoint = f"{options.output}.progress"
    outputs = {
        "the output": (options.output, "transformer"),
        "the progress file": (checkpoint, "training checkpoint"),
    }
    check_output_paths(outputs, {f"the list {path}": path for path in options.exclude})
    excluded = [formula for path in options.exclude for formula in _read_formulas(path)]
    fingerprints, dimensions = Fingerprints(excluded), Dimensions(options.width, options.layers)
    settings = TrainingSettings(options.steps, options.batch_size, options.seed, dimensions)
    training = TransformerTrainer(settings, fingerprints, get_device(options.device))
    if Path(checkpoint).exists():
        training.load_checkpoint(checkpoint)
        print_note(f"Resuming from step {training.step:,}.")
    losses, saved_at = [], time.monotonic()
    for loss in training.run_steps(options.jobs):
        losses.append(loss)
        if time.monotonic() > saved_at + _CHECKPOINT_SECONDS or training.step == options.steps:
            training.save_checkpoint(checkpoint)
            step = f"Step {training.step:,} of {options.steps:,}"
            print_note(f"{step}: {fmean(losses):.2f} nats per gene.")
            losses, saved_at = [], time.monotonic()
    network = training.network.cpu().half().float()  # Test it at the stored precision.
    card = training.make_card() | {"excluded formulas": len(excluded)}
    card["tests"] = assess_transformer(network, fingerprints, options.held_out)
    save_transformer(network, options.output, card)
    print(json.dumps(card, indent=2))


def _read_formulas(path: str) -> Iterator[Formula]:
    """Read plain CSV. Formulas would mislead the layout inference of `TableReader`."""
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file)
        rows.fieldnames = names = [name.strip().casefold() for name in rows.fieldnames or ()]
        if "formula" not in names:
            raise ValueError(
                f"The first line of {path} must name a column 'formula', with commas between "
                f"columns, but it names {names}."
            )
        for row in rows:
            if formula := (row["formula"] or "").strip():
                with prefix_errors(f"{path}, line {rows.line_num}"):
                    yield text.parse_formula(formula)[0]
