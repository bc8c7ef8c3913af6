"""The library's one exception."""


class ModelArchiverError(Exception):
    """The archive was not written; the message says why."""
