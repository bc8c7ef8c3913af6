"""torchd's implementation of the library form of torch-model-archiver."""

from model_archiver.model_archiver import ModelArchiver
from model_archiver.model_archiver_config import ModelArchiverConfig

__all__ = ["ModelArchiver", "ModelArchiverConfig"]

# The release of torch-model-archiver whose interface this is.
__version__ = "0.12.0"
