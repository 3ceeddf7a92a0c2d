"""Make the README's picture: a late frame of `gepkit fit --animate` on a damped spring."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image

from gepkit.cli.main import main

output_path = Path(__file__).resolve().with_suffix(".png")
t = np.linspace(0, 10, 80)
x = 2.5 * np.exp(-0.3 * t) * np.cos(2.2 * t) + np.random.default_rng(0).normal(0, 0.04, 80)

with TemporaryDirectory() as directory, chdir(directory):
    pd.DataFrame({"t": t, "x": x}).round(3).to_csv("spring.csv", index=False)
    options = ["--evaluations", "1000000", "--seed", "0", "--hold-out", "none"]
    main(["fit", "spring.csv", "--animate", "spring.gif", *options])
    with Image.open("spring.gif") as animation:
        animation.seek(animation.n_frames - 2)  # The last frame has no population.
        animation.convert("RGB").quantize(64).save(output_path, optimize=True)
