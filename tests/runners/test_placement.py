"""Each worker keeps to its own thread and its own GPU."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from uniattack_data import BuildError
from uniattack_data.runners import runner_for
from uniattack_data.runners.cluster import Cluster, connected

LATE_IMPORT = """
import sys
from threadpoolctl import threadpool_info
from uniattack_data.faces.detect import Mtcnn
from uniattack_data.runners.local import run_jobs

def task(job):
    blas = {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}
    assert "torch" not in sys.modules
    Mtcnn()
    return sys.modules["torch"].get_num_threads(), max(blas, default=1)

print(*next(run_jobs(task, [0], 1, None))[1], sys.modules["torch"].get_num_threads())
"""


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_one_worker_is_one_thread_though_its_first_job_imports_torch():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "MKL_DYNAMIC": "false"}
    output = subprocess.check_output([sys.executable, "-c", LATE_IMPORT], env=environment, text=True)
    assert output.split() == ["1", "1", "2"]


def test_a_ray_worker_keeps_its_gpu_and_outlives_a_crash(monkeypatch, tmp_path):
    ray = pytest.importorskip("ray")
    start = ray.init
    monkeypatch.setattr(ray, "init", lambda *args, **options: start(*args, num_cpus=2, num_gpus=2, **options))
    monkeypatch.setattr("uniattack_data.runners.cluster.JOBS_A_GPU", 1)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def task(job):
        if job == 3 and not (tmp_path / "crashed").exists():
            (tmp_path / "crashed").touch()
            os._exit(1)
        return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

    with runner_for("local", "cuda") as runner:
        places = dict(runner.run_jobs(task, range(12), None, None, device=runner.device))
    assert sorted(places) == list(range(12))
    assert {gpu for _, gpu in places.values()} == {"0", "1"}
    assert len(set(places.values())) == len(dict(places.values())) <= 3


def test_a_lost_node_fails_no_job_and_a_job_that_always_crashes_fails_alone():
    exceptions, tries, workers = pytest.importorskip("ray").exceptions, [], []

    def new_worker():
        number = len(workers)
        workers.append(SimpleNamespace(run=SimpleNamespace(remote=lambda _, task, job, __: (number, job))))
        return workers[-1]

    def get(reference):
        worker, job = reference
        tries.append(job)
        if worker == 0 or job == "crashes":  # the first worker's node is gone for good
            raise exceptions.RayActorError
        return "done"

    ray = SimpleNamespace(
        remote=lambda **options: lambda kind: SimpleNamespace(remote=new_worker),
        wait=lambda references, timeout: (references[:1], references[1:]),
        get=get,
        kill=lambda worker: None,
        exceptions=exceptions,
    )
    results = dict(Cluster(ray).run_jobs(None, ["a", "crashes", "b", "c"], 2, lambda job, reason: "failed"))
    assert results == {"a": "done", "crashes": "failed", "b": "done", "c": "done"}
    assert tries.count("crashes") == 4


def test_a_cluster_that_wants_a_token_is_not_called_absent(monkeypatch):
    ray = pytest.importorskip("ray")

    def refuse(*arguments, **options):
        raise ray.exceptions.AuthenticationError("no token")

    monkeypatch.setattr(ray, "init", refuse)
    with pytest.raises(BuildError, match="needs its token"), connected("head:6379"):
        pass
