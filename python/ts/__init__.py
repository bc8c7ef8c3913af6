"""torchd's implementation of the package that TorchServe's handlers import.

Importing any part of it imports no framework: torch loads when a handler first needs it.
"""

# The release of TorchServe whose interface this is; handlers compare it.
__version__ = "0.12.0"
