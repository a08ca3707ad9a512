"""Whether a result can be trusted: what is learned for that, and the verdict."""
