"""Errors that users can act on. Each message names the file or option, the cause and the remedy."""


class RadsError(Exception):
    """The work could not be done. The command line exits with 1."""


class UsageError(RadsError, ValueError):
    """An argument is wrong. The command line exits with 2."""
