"""Drives the web console in Chromium: for its tests, and for its picture in the docs."""
