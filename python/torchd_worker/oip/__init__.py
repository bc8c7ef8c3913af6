"""The Open Inference Protocol for Python handlers. Only a worker that meets it imports this."""
