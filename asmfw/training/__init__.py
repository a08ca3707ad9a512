"""Learning the stages, from cases, their augmented copies and held-out fits."""
