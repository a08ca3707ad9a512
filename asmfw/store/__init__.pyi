from .catalogue import open_cohort as open_cohort
from .catalogue import open_mask as open_mask
from .ingesting import ingest as ingest
