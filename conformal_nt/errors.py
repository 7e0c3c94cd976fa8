"""The two ways a job can fail."""


class InputError(ValueError):
    """A file, a table or an option is wrong. The command line prints the message and exits with 2."""


class RunError(RuntimeError):
    """The inputs were accepted but the run broke, for instance on a denied order. The command line exits with 1."""
