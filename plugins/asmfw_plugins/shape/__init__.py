"""Shape models: how aligned shapes vary."""
