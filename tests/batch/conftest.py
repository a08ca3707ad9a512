from tests.parallel.study import plain_model, study  # noqa: F401
