"""Time every feature on small and large inputs, beside its peer or plain NumPy.

    python benchmarks/features [GROUP ...] [--only TEXT]

`toolbox` needs geppy.
"""

import argparse
from importlib import import_module

from timing import Feature, measure_feature

GROUPS = ("toolbox", "model", "estimator", "command_line")


def print_timings(feature: Feature) -> None:
    for size, seconds, growth, speedup in measure_feature(feature):
        cells = [
            feature.name,
            f"{size:,} {feature.unit}",
            f"{1000 * seconds:,.{3 if seconds < 0.1 else 0}f}",
            "" if growth is None else f"{growth:.2f}",
            "" if speedup is None else f"{speedup:.2f} of {feature.peer}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--only", default="", help="time the features whose names contain this")
    options = parser.parse_args()
    print("| Feature | Size | ms | Growth of a unit's cost | Speed, as a multiple |")
    print("| --- " * 5 + "|")
    for group in options.groups or GROUPS:
        for feature in import_module(f"{group}_features").FEATURES:
            if options.only in feature.name:
                print_timings(feature)


if __name__ == "__main__":
    main()
