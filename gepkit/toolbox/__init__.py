"""The DEAP side. Start with `Evolution.step` in `evolution`, which is one generation.

Pickled toolboxes name the modules of the operators, selectors and fitness classes, so those stay.
"""
