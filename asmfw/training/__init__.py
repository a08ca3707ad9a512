"""Learning a model's parts, from cases, their augmented copies and out-of-fold fits."""
