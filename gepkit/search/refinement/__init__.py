"""From a chromosome to a formula with fitted, quantized and pruned constants."""
