"""The process that runs one Python handler for the server. docs/wire.md has the protocol.

Every import here is paid for by every worker, in start time and in memory. So these modules use
neither `typing` nor `dataclasses` at run time, and what few handlers need loads on first use.
"""
