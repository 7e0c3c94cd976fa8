"""The command line. Each command imports what it needs when it runs, and is a thin call to a public function."""

import gc
import io
import os
import sys

from conformal_nt.errors import Failure, InputError


def main() -> None:
    # The arrays are too small to gain from threads, and idle BLAS threads spin on the second core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # imports and journals make many objects and almost no cycles
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that cannot show a symbol must not fail the run
        sys.stdout.reconfigure(errors="replace")
    from conformal_nt.cli.app import app

    try:
        app()
    except (Failure, OSError) as error:
        print(f"error: {error.on_command_line if isinstance(error, Failure) else error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # or the interpreter would search them all for cycles as it exits
