"""What stands behind `context.metrics`."""
