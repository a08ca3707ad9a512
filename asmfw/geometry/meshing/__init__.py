"""From a label as drawn to a clean solid and an even mesh."""
