"""Tasks on local processes or on a Dask cluster. One that fails gives its message, and the others go on."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from conformal_nt.errors import InputError, option
from conformal_nt.plugins import look_in

type Task = tuple[Callable[..., Any], tuple[Any, ...]]
type Runner = Callable[[dict[str, Task]], Iterator[tuple[str, Any]]]

WORKER_WAIT_SECONDS, POLL_SECONDS = 30, 0.1


class FailedTask(NamedTuple):
    message: str


@contextmanager
def workers(scheduler: str | None, jobs: int | None) -> Iterator[Runner]:
    """A call that runs named tasks, and yields each name and result as it finishes."""
    if scheduler is None:
        yield lambda tasks: _local(tasks, jobs)
        return
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError(f"{option('scheduler')} needs Dask: install conformal-nt with its `dask` extra") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"{option('scheduler')}: cannot reach {scheduler}: {error}") from None

    def remote(tasks: dict[str, Task]) -> Iterator[tuple[str, Any]]:
        futures = {client.submit(_Attempt(name, task), pure=False): name for name, task in tasks.items()}
        finished: Any = as_completed(futures, loop=client.loop)  # type: ignore[no-untyped-call]
        for _ in futures:
            while not finished.has_ready():
                _require_worker(client, scheduler)
                time.sleep(POLL_SECONDS)
            future = next(finished)
            yield (
                future.result()
                if future.status == "finished"
                else (futures[future], FailedTask(f"its worker was lost: {future.exception()!r}"))
            )

    with client:
        yield remote


def _require_worker(client: Any, scheduler: str) -> None:
    """Dask queues tasks for ever on a cluster that has no workers, or has lost them all."""
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
    except TimeoutError:
        raise InputError(
            f"{option('scheduler')}: {scheduler} has had no workers for {WORKER_WAIT_SECONDS} seconds. Start one with "
            f"`dask worker {scheduler}`, and run the sweep again."
        ) from None


class _Attempt:
    def __init__(self, name: str, task: Task) -> None:
        self.name, self.task, self.folder = name, task, os.getcwd()  # noqa: PTH109

    def __call__(self) -> tuple[str, Any]:
        look_in(self.folder)
        function, arguments = self.task
        try:
            return self.name, function(*arguments)
        except Exception as error:
            return self.name, FailedTask(error.on_command_line if isinstance(error, InputError) else repr(error))


def _local(tasks: dict[str, Task], jobs: int | None) -> Iterator[tuple[str, Any]]:
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, as_completed, cpu_count

    processes = min(jobs or cpu_count(), len(tasks))
    if not processes:
        return
    # New processes for each sweep: one that was kept might still hold an older version of the user's code.
    single_threaded = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    pool = ProcessPoolExecutor(processes, env=single_threaded if processes > 1 else None, timeout=60)
    left = dict(tasks)
    try:
        for future in as_completed([pool.submit(_Attempt(name, task)) for name, task in tasks.items()]):
            name, result = future.result()
            del left[name]
            yield name, result
    except BrokenProcessPool:  # a crash or the memory killer: find the task that does it by running each alone
        for name, task in left.items():
            yield from _local({name: task}, 1) if len(tasks) > 1 else [(name, FailedTask("its process died"))]
    finally:
        pool.shutdown(kill_workers=True)
