"""Aids for preprocessing."""
