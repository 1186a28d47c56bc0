"""Writing one checked sample for each live video and method."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from uniattack_data import methods as registry
from uniattack_data.dataset import Dataset
from uniattack_data.devices import resolve_device
from uniattack_data.errors import invalid
from uniattack_data.methods.base import Method, Perturbation
from uniattack_data.progress import progress
from uniattack_data.records import COPIED, LIVE, Sample
from uniattack_data.runners.local import run_jobs
from uniattack_data.stages.corpus import Corpus
from uniattack_data.stages.forge.job import all_failed, forge_video
from uniattack_data.stages.forge.options import ForgeOptions
from uniattack_data.stages.forge.plan import effort, plan
from uniattack_data.stages.forge.targets import resolve_target


@dataclass(frozen=True)
class Forged:
    samples: list[Sample]  # of the methods asked for, with the live and captured ones
    n_made: int
    n_reused: int

    @property
    def failed(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.status == "failed"]


def forge(
    methods: str | Sequence[str | Method],
    dataset: Path | str = "dataset",
    *,
    workers: int | None = None,
    device: str = "auto",
    **options: Any,
) -> Forged:
    """Forge what is missing or changed. `options` are the fields of `ForgeOptions`."""
    try:
        chosen = ForgeOptions(**options)
    except ValidationError as error:
        raise invalid("An option of forge", error) from error
    methods = [methods] if isinstance(methods, str) else methods
    configured = registry.configure((m for m in methods if isinstance(m, str)), chosen.settings)
    configured += [method for method in methods if isinstance(method, Method)]
    store = Dataset(dataset)
    store.settings()
    with store.locked():
        store.remove_partial_files()
        corpus = Corpus(store)
        adversarial = any(isinstance(method, Perturbation) for method in configured)
        target = resolve_target(corpus, chosen) if adversarial else None
        device = resolve_device(device if adversarial or device != "auto" else "cpu")
        work = plan(corpus, configured, chosen, target, device)
        made: list[Sample] = []
        families = {method.name: method.family for method in configured}
        families[LIVE] = "live"
        try:
            with progress("Forging", sum(map(effort, work.jobs))) as advance:
                for job, samples in run_jobs(forge_video, work.jobs, workers, all_failed):
                    made += samples
                    advance(effort(job))
        finally:
            rows = corpus.complete([*store.samples(), *work.settled, *made], families)
            store.save_samples(rows)
        _remove_replaced(store, [*work.settled, *made])
    asked = [sample for sample in rows if sample.method in (*COPIED, *families)]
    return Forged(asked, len(made), len(work.settled))


def _remove_replaced(store: Dataset, samples: list[Sample]) -> None:
    """Delete earlier versions of the samples that now have a record."""
    stems = (store.sample_stem(sample) for sample in samples if sample.record)
    current = {(stem.parent, stem.name.partition(".")[0]): stem.name for stem in stems}
    for path in store.sample_files():
        if not path.name.startswith(current.get((path.parent, path.name.partition(".")[0]), "")):
            path.unlink()
