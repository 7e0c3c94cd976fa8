"""The two ways a job can fail."""


class Failure(Exception):
    """Messages are written with the command line's flags. The public functions respell them as keywords."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.on_command_line = message


class InputError(Failure, ValueError):
    """A file, a table or an option is wrong. The command line prints the message and exits with 2."""


class RunError(Failure, RuntimeError):
    """The inputs were accepted but the run broke, for instance on a denied order. The command line exits with 1."""
