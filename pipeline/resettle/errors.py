"""Errors that reach the user as one message and an exit code, with no traceback."""


class ResettleError(Exception):
    """A failure at run time."""

    exit_code = 1


class InputError(ResettleError):
    """Bad usage or input. The message names the file, the place and the cause."""

    exit_code = 2
