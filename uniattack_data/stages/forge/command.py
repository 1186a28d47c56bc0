"""Writing one checked sample for each live video and method."""

from contextlib import closing
from dataclasses import dataclass

from uniattack_data.core.options import takes
from uniattack_data.core.progress import console, progress
from uniattack_data.core.records import Sample
from uniattack_data.methods.base import Generator, Perturbation
from uniattack_data.runners import runner_for
from uniattack_data.stages.forge.estimate import Estimate, estimate, job_seconds
from uniattack_data.stages.forge.groups import forge_all
from uniattack_data.stages.forge.options import ForgeOptions
from uniattack_data.stages.forge.plan import Plan, Planner
from uniattack_data.stages.forge.targets import check_gradients
from uniattack_data.stages.forge.variants import Variant, configured, refuse_taken_names, variants_of
from uniattack_data.store.consent import ask
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.sample_files import delete_sample, read_sample
from uniattack_data.store.withdrawal import current_corpus

# So that the default number of workers fits in memory.
WORKER_BYTES = 1e9
GENERATOR_BYTES = 3e9
VICTIM_BYTES = 2e9


@dataclass(frozen=True)
class Forged:
    samples: list[Sample]  # of the methods asked for, with the live and captured ones
    n_made: int
    n_reused: int
    estimate: Estimate  # of what was left to do

    @property
    def failed(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.status == "failed"]


@takes(ForgeOptions)
def forge(options: ForgeOptions) -> Forged:
    """Forge the samples that are missing. Only `replace` deletes any.

    Returns:
        The samples of the methods asked for, failed ones included, and how many were made.
    """
    methods = configured(options)
    store = Dataset(options.dataset)
    settings = store.settings()
    adversarial = any(isinstance(method, Perturbation) for method in methods)
    generators = sum(isinstance(method, Generator) for method in methods)
    device = options.device if adversarial or generators or options.device != "auto" else "cpu"
    with runner_for(options.ray, device) as runner:
        workers = options.workers or runner.cores
        if options.dry_run:
            subjects = store.subjects()
            videos = store.videos()
            ask(store, settings, subjects, videos)
            corpus = Corpus(store, subjects, videos, settings)
            work = _planned(
                corpus, store.stored_samples(), variants_of(methods, options, corpus), options, runner.device
            )
            return Forged(work.settled, 0, len(work.settled), estimate(work.jobs, workers, store.root))
        with store.writing():
            corpus = current_corpus(store)
            stored = store.stored_samples()
            variants = variants_of(methods, options, corpus)
            work = _planned(corpus, stored, variants, options, runner.device)
            targets = {task.target for job in work.jobs for task in job.tasks if task.target}
            if attacked := {v.file for target in targets for v in target.victims if v.kind == "recogniser"}:
                check_gradients(attacked)
            expected = estimate(work.jobs, workers, store.root)
            if expected.is_long:
                console.print(str(expected))
            if corpus.settings.first_encoding is None:
                corpus.settings.first_encoding = options.encoding
                store.save_settings(corpus.settings)
            networks = GENERATOR_BYTES * generators + VICTIM_BYTES * adversarial
            bytes_each = WORKER_BYTES + networks if networks else 1
            results = forge_all(runner, work.jobs, options.workers, bytes_each)
            made: list[Sample] = []
            store.remove_partial_files()
            try:
                with closing(results), progress("Forging", sum(map(job_seconds, work.jobs))) as advance:
                    for jobs, samples in results:
                        made += [read_sample(s.record) if s.record else s for s in samples]
                        advance(sum(map(job_seconds, jobs)))
            finally:
                store.remove_partial_files()  # those of workers that crashed or were stopped
                listed = _saved(corpus, stored, made, work, variants, options)
    names = {variant.attack.name for variant in variants}
    asked = {
        sample.sample_id: corpus.as_it_stands(sample) or sample
        for sample in (*listed, *work.settled, *work.impossible, *made)
        if (sample.copied or sample.method in names)
        and (corpus.is_still(sample) or sample.encoding == options.encoding)
    }
    return Forged(list(asked.values()), len(made), len(work.settled), expected)


def _planned(
    corpus: Corpus, stored: list[Sample], variants: list[Variant], options: ForgeOptions, device: str
) -> Plan:
    if not options.replace:
        refuse_taken_names(variants, filter(None, map(corpus.as_it_stands, stored)))
    return Planner(corpus, stored, options).plan(variants, device)


def _saved(
    corpus: Corpus,
    stored: list[Sample],
    made: list[Sample],
    work: Plan,
    variants: list[Variant],
    options: ForgeOptions,
) -> list[Sample]:
    """List what is now stored. A sample that is replaced goes only once its successor is there."""
    rewritten = {sample.record for sample in made if sample.record}
    done = {(s.video_id, s.method) for s in (*work.settled, *made) if s.record}
    made_well = {(s.video_id, s.method) for s in (*work.settled, *made) if s.status == "ok"}
    damaged = {sample.record for sample in work.damaged}
    by_name = {variant.attack.name: variant for variant in variants}

    def is_replaced(sample: Sample) -> bool:
        slot = (sample.video_id, sample.method)
        variant = by_name.get(sample.method)
        if sample.record in damaged:
            return slot in done
        if variant is None or sample.copied or sample.record is None:
            return False
        if variant.difference(sample):
            return slot in done and (options.replace or sample.status == "failed")
        same_files = corpus.is_still(sample) or sample.encoding == options.encoding
        return same_files and slot in made_well and not variant.accepts(sample)

    kept = []
    for sample in stored:
        if sample.record in rewritten:
            continue
        if is_replaced(sample):
            delete_sample(sample)
        else:
            kept.append(sample)
    waiting = [task.sample for job in work.jobs for task in job.tasks]
    return corpus.save_samples([*kept, *waiting, *work.impossible, *made])
