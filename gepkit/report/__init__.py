"""The HTML report, its plots, and the animation of a run."""
