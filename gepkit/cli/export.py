"""`gepkit export`."""

from argparse import Namespace

from gepkit.cli.inputs import load_model


def run_export(options: Namespace) -> None:
    model, _ = load_model(options)
    print(model.to_code(options.to, options.name).rstrip("\n"))
