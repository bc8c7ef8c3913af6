"""Aids for models that span several processes."""
