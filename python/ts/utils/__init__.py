"""Helpers that handlers and the worker share."""
