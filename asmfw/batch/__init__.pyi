from .cohort import segment_cohort as segment_cohort
from .sides import segment_sides as segment_sides
