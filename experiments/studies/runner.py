"""Performs jobs here, in local processes or on a Dask cluster, and keeps each as it finishes."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from tqdm import tqdm

from govgym.experiments.output.staging import Staging
from govgym.experiments.studies.jobs import Finished, Job, code, perform

_CONNECT_SECONDS = 10
_PROCESSES_PER_CORE = 2


class Runner:
    """Only this process touches `folder`, so workers need no shared disk."""

    def __init__(self, folder: Path, processes: int = 1, scheduler: str | None = None) -> None:
        most = _PROCESSES_PER_CORE * (os.cpu_count() or 1)
        if not 1 <= processes <= most:
            raise ValueError(f"--jobs is {processes:,}; use 1 to {most} on this machine.")
        if processes > 1 and scheduler is not None:
            raise ValueError("Give --jobs or --scheduler, not both.")
        self._folder, self._processes, self._scheduler = folder, processes, scheduler
        self._resources = ExitStack()
        self.performed = self.reused = self._foreign = 0
        self.cpu_seconds = 0.0

    def __enter__(self) -> Self:
        with Staging() as staging:
            staging.prepare(self._folder)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._resources.close()
        if self._foreign and error_type is None:
            warnings.warn(
                f"{self._foreign} jobs were performed by another version of govgym or its "
                f"libraries. To perform them again, delete {self._folder} or choose a new --out; "
                "on a cluster, install the same version on every worker.",
                stacklevel=2,
            )

    def __call__(self, jobs: Sequence[Job], label: str = "Running") -> list[Finished]:
        """The result of each job, in order. Those that are stored are not performed again."""
        if not jobs:
            return []
        distinct = {job.key(): job for job in jobs}
        done = {key: stored for key in distinct if (stored := self._stored(key))}
        waiting = [job for key, job in distinct.items() if key not in done]
        self.reused += len(done)
        bar = tqdm(desc=label, total=len(distinct), initial=len(done), unit="job", disable=None)
        with closing(bar):
            for job, result in self._started(waiting):
                try:
                    done[job.key()] = finished = result()
                except SystemError:
                    raise  # Ctrl-C inside a compiled kernel.
                except Exception as error:
                    raise ValueError(
                        f"The job for {job} failed: {type(error).__name__}: {error} "
                        "Finished jobs are kept; the same command goes on from them."
                    ) from error
                with Staging() as staging:
                    finished.write(staging.path(self._path(job.key())))
                self.performed += 1
                bar.update()
        self._foreign += sum(finished.code != code() for finished in done.values())
        self.cpu_seconds += sum(finished.cpu_seconds for finished in done.values())
        return [done[job.key()].model_copy(update={"job": job}) for job in jobs]

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"

    def _stored(self, key: str) -> Finished | None:
        try:
            return Finished.read(self._path(key))
        except FileNotFoundError:
            return None
        except ValueError as error:
            warnings.warn(f"{error} That job is performed again.", stacklevel=2)
            return None

    def _started(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Callable[[], Finished]]]:
        if self._processes == 1 and self._scheduler is None:
            return ((job, partial(perform, job)) for job in jobs)
        futures = {self._executor.submit(perform, job): job for job in jobs}
        return ((futures[future], future.result) for future in as_completed(futures))

    @cached_property
    def _executor(self) -> Executor:
        if self._scheduler is None:
            # A fork would inherit torch's threads in whatever state they are.
            spawn = multiprocessing.get_context("spawn")
            pool = ProcessPoolExecutor(self._processes, spawn, _end_with_parent)
            self._resources.callback(pool.shutdown, cancel_futures=True)
            return pool
        try:
            from distributed import Client
        except ImportError:
            raise ValueError("--scheduler needs Dask: install govgym's extra `cluster`.") from None
        try:
            client = Client(self._scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OSError(f"Cannot reach a Dask scheduler at {self._scheduler}: {error}") from error
        self._resources.callback(client.close)
        if not client.nthreads():
            warnings.warn("The cluster has no workers yet; waiting for one.", stacklevel=2)
        executor: Executor = client.get_executor()
        return executor


def _end_with_parent() -> None:
    """Makes a local worker stop at Ctrl-C, and when its parent is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
