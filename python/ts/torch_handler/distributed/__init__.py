"""Base classes for models that span several processes."""
