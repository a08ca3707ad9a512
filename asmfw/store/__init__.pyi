from .ingesting import ingest as ingest
from .masks import open_mask as open_mask
