"""The two ways a job can fail, and how their messages name an option or a count."""

# Characters for private use, which no text of a user's has a reason to hold.
_AROUND, _BETWEEN = "\uf8f0", "\uf8f1"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(name: str, value: str | float | None = None) -> str:
    """An option for a message, in the spellings of both the command line and Python.

    A `value` of True turns a switch on, and one in capitals stands for the user's own.

    >>> error = InputError(f"{option('top_k')} is wrong: pass {option('jumps', 'real')} or {option('groups', 'FILE')}")
    >>> print(error, error.on_command_line, sep="\\n")
    `top_k` is wrong: pass jumps="real" or groups=...
    --top-k is wrong: pass --jumps real or --groups FILE
    """
    if value is None:
        spellings = flag(name), f"`{name}`"
    elif value is True:
        spellings = flag(name), f"{name}=True"
    elif isinstance(value, str):
        spellings = f"{flag(name)} {value}", f"{name}=..." if value.isupper() else f'{name}="{value}"'
    else:
        spellings = f"{flag(name)} {value:.12g}", f"{name}={value:.12g}"
    return _AROUND + _BETWEEN.join(spellings) + _AROUND


def counted(count: int, thing: str) -> str:
    """
    >>> counted(1, "date"), counted(1200, "position")
    ('1 date', '1,200 positions')
    """
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


class Failure(Exception):
    """Its text names options as keywords, and `on_command_line` as flags. Another error may quote its `message`."""

    def __init__(self, message: str) -> None:
        parts = [part.split(_BETWEEN) for part in message.split(_AROUND)]
        super().__init__("".join(part[-1] for part in parts))
        self.message, self.on_command_line = message, "".join(part[0] for part in parts)


class InputError(Failure, ValueError):
    """A file, a table or an option is wrong. The command line prints the message and exits with 2."""


class RunError(Failure, RuntimeError):
    """The inputs were accepted but the run broke, for instance on a denied order. The command line exits with 1."""
