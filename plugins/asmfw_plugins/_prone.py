"""A patient who lies on their front."""

import numpy as np

HALF_TURN = np.diag([-1.0, -1, 1, 1])
"""About the patient's long axis."""
