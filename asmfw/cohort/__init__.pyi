from .case import Case as Case
from .cohort import Cohort as Cohort
from .cohort import is_cohort as is_cohort
