"""Quality estimators: whether a result can be trusted."""
