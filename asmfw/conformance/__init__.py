"""Runs the requirements of the specs on a plugin. docs/conformance.md lists them."""

from asmfw.conformance.running import Outcome, check
from asmfw.conformance.testing import as_test
from asmfw_datasets.phantoms import Phantom, phantom
from asmfw_specs.trials.base import Trial

__all__ = ["Outcome", "Phantom", "Trial", "as_test", "check", "phantom"]
