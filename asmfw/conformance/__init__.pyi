from .phantoms import Phantom as Phantom
from .phantoms import phantom as phantom
from .running import Outcome as Outcome
from .running import check as check
from .testing import as_test as as_test
from .trials import Trial as Trial
