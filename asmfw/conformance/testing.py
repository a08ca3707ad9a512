"""The checks as one parametrised pytest function."""

from collections.abc import Callable

from asmfw.conformance.running import SpecPath, Subject, Suite
from asmfw.conformance.spec import Requirement


def as_test(plugin: Subject, spec: SpecPath = None) -> Callable[..., None]:
    """A test for each requirement. In a test file: ``test_it = as_test("my-plugin")``.

    Parameters
    ----------
    plugin, spec
        As for :func:`check`.

    Examples
    --------
    >>> test_seed = asmfw.conformance.as_test("seed")
    >>> test_seed.pytestmark[0].kwargs["ids"][0]
    'seed-I1-surface'
    """
    import pytest

    suite = Suite(plugin, spec)
    items = suite.items()
    ids = [f"{suite.plugin.name}-{requirement.id}-{topology}" for requirement, topology in items]

    @pytest.mark.parametrize(("requirement", "topology"), items, ids=ids)
    def test(requirement: Requirement, topology: str) -> None:
        __tracebackhide__ = True
        if obstacle := suite.obstacle():
            pytest.skip(obstacle)
        outcome = suite.run(requirement, topology)
        if not outcome.passed:
            raise AssertionError(str(outcome)) from outcome.error
        if outcome.measured is None:
            pytest.skip(f"{requirement.id} does not apply to {outcome.plugin}")

    return test
