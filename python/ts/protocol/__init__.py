"""The names that handlers import from TorchServe's wire protocol."""
