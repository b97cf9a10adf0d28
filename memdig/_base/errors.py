"""The errors and warnings that memdig raises on purpose."""


class MemdigError(Exception):
    """Base of every error that memdig raises on purpose."""


class InputError(MemdigError, ValueError):
    """An argument or a file has a value that memdig cannot use."""


class InputTypeError(MemdigError, TypeError):
    """An argument is of the wrong type."""


class InexactWarning(UserWarning):
    """A size is an estimate or leaves something out. The report's findings say what."""
