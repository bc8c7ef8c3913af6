"""The handler bases of Multi Model Server, which TorchServe inherited."""
