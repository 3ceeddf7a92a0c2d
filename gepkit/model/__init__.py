"""A fitted formula, its validation statistics and its file format."""

# These modules register their classes in `model_file.DECODERS`, which `Model.load` reads.
from gepkit.model import bundles, front  # noqa: F401
