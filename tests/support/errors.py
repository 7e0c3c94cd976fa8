"""Errors, checked in the spelling that the command line prints."""

import re
from contextlib import contextmanager

import pytest

from conformal_nt import InputError


@contextmanager
def refused(pattern):
    with pytest.raises(InputError) as caught:
        yield caught
    assert re.search(pattern, caught.value.on_command_line), caught.value.on_command_line
