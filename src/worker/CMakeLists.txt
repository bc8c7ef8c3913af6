# The native worker.
