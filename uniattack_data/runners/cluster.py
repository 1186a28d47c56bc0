"""Runs jobs on a Ray cluster whose nodes see the same files at the same paths."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from uniattack_data.core.errors import BuildError
from uniattack_data.core.process import default_environment
from uniattack_data.runners.task import CRASHED, ONE_THREAD, hang_seconds, in_worker

RETRIES = 3  # more than on one machine, since a lost node is no fault of the video
JOBS_A_GPU = 4  # decoding and encoding leave a GPU idle under fewer
RECOUNT_SECONDS = 10


class Cluster:
    """Workers are actors, which keep their models and their GPU. A task's process may be given another."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray

    def count(self, resource: str) -> int:
        return int(self._ray.cluster_resources().get(resource, 0))

    def run_jobs[Job, Result](
        self,
        task: Callable[[Job], Result],
        jobs: Iterable[Job],
        workers: int | None,
        if_crashed: Callable[[Job, str], Result],
        *,
        device: str = "cpu",
        bytes_each: float = 1,
    ) -> Generator[tuple[Job, Result]]:
        """As `local.run_jobs`."""
        ray = self._ray
        waiting = deque((job, RETRIES) for job in jobs)
        actor = ray.remote(
            num_cpus=1,
            num_gpus=0 if device == "cpu" else 1 / JOBS_A_GPU,
            memory=int(bytes_each),
        )(_Worker)
        release = version("uniattack-data")
        running: dict[Any, tuple[Job, int, Any]] = {}

        def submit(worker: Any) -> None:
            job, retries = waiting.popleft()
            running[worker.run.remote(release, task, job, hang_seconds())] = job, retries, worker

        try:
            while waiting or running:
                while waiting and len(running) < (workers or self._places(device)):
                    submit(actor.remote())
                for done in ray.wait(list(running), timeout=RECOUNT_SECONDS)[0]:
                    job, retries, worker = running[done]
                    try:
                        result = ray.get(done)
                    except ray.exceptions.RayTaskError as error:
                        raise error.cause from None
                    except ray.exceptions.RayError:
                        # Ray's own retries run out while a lost worker is still waiting for a place.
                        ray.kill(running.pop(done)[-1])
                        if retries:
                            waiting.append((job, retries - 1))
                        else:
                            yield job, if_crashed(job, CRASHED)
                        continue
                    del running[done]
                    if waiting:
                        submit(worker)
                    else:
                        ray.kill(worker)  # another may be waiting for its place
                    yield job, result
        finally:
            for *_, worker in running.values():
                ray.kill(worker)

    def _places(self, device: str) -> int:
        cores = max(1, self.count("CPU"))
        return cores if device == "cpu" else min(cores, max(1, JOBS_A_GPU * self.count("GPU")))


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    if find_spec("ray") is None:
        raise BuildError('--ray needs Ray: install this package with its extra, as in pip install ".[ray]".')
    variables = {"RAY_USAGE_STATS_ENABLED": "0"}
    options: dict[str, Any] = {"runtime_env": {"env_vars": ONE_THREAD}}
    if address == "local":  # Ray would otherwise listen on the network. It reads this when imported.
        variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        options["include_dashboard"] = False
    with default_environment(**variables), ExitStack() as stack:
        import ray

        if not ray.is_initialized():  # the caller's own connection stays open
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except ray.exceptions.AuthenticationError as error:
                problem = f"The Ray cluster at {address} needs its token: copy it to ~/.ray/auth_token."
                raise BuildError(problem) from error
            except (ConnectionError, ValueError) as error:
                problem = f"No Ray cluster answers at {address}: start one, or use --ray local."
                raise BuildError(problem) from error
            stack.callback(ray.shutdown)
        yield Cluster(ray)


class _Worker:
    def run[Job, Result](
        self, release: str, task: Callable[[Job], Result], job: Job, timeout: float
    ) -> Result:
        if (here := version("uniattack-data")) != release:
            raise BuildError(f"A node has release {here} of uniattack-data, and this machine has {release}.")
        return in_worker(task, job, timeout)
