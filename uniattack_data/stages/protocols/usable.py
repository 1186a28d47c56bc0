"""The samples that protocols may draw from, and the mixtures that are refused."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from uniattack_data import methods as registry
from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.files import key_of, read_json
from uniattack_data.core.records import DIGITAL, LIVE, Encoding, Sample
from uniattack_data.stages.protocols.options import ProtocolsSettings
from uniattack_data.store.corpus import Corpus
from uniattack_data.store.sample_files import RECIPE_PARTS


def method_words(words: Iterable[str]) -> set[str]:
    names = {word.lower() for word in words}
    return names - {"paper"} | set(registry.PAPER if "paper" in names else ())


def category_word(sample: Sample) -> str:
    """The category by which it can be asked for. `print` and `replay` already name the captured methods."""
    return sample.category if sample.family in DIGITAL else ""


def words_for(sample: Sample) -> tuple[str, ...]:
    """Every word that asks for it."""
    return sample.method.lower(), sample.family, category_word(sample)


def chosen_variants(
    corpus: Corpus, samples: list[Sample], options: ProtocolsSettings, notes: list[str]
) -> tuple[list[Sample], Encoding | None]:
    """The samples of one encoding, so that live and attack rows share it, with no more donors than asked."""
    words = method_words(options.methods)
    methods: dict[Encoding, set[str]] = defaultdict(set)
    for sample in samples:
        if sample.status == "ok" and not corpus.is_still(sample):
            methods[sample.encoding].add(sample.method)
    wanted = {sample.method for sample in samples if not words or words.intersection(words_for(sample))}
    fitting = [e for e in methods if options.codec in (None, e.codec) and options.crf in (None, e.crf)]
    if methods and not fitting:
        raise BuildError(
            f"The dataset has no such samples, only those of {' and '.join(e.flags for e in methods)}."
        )
    encoding = min(fitting, key=lambda e: (-len(methods[e] & wanted), e.loss()), default=None)
    elsewhere = set().union(*methods.values()) - methods[encoding] if encoding else set()
    if encoding and len(methods) > 1:
        others = " or ".join(other.flags for other in methods if other != encoding)
        lacking = f" Left out, as not forged so: {some_of(elsewhere & wanted)}." if elsewhere & wanted else ""
        notes.append(f"These are the samples of {encoding.flags}; give {others} for the others.{lacking}")
    kept = []
    donors = Counter[tuple[str, str]]()
    most_donors = options.donors or len(samples)
    for sample in sorted(samples, key=lambda sample: sample.extra_donor):
        in_encoding = corpus.is_still(sample) or encoding in (None, sample.encoding)
        if in_encoding and sample.method not in elsewhere:
            donors[sample.video_id, sample.method] += 1
            if not sample.extra_donor or donors[sample.video_id, sample.method] <= most_donors:
                kept.append(sample)
    return kept, encoding


def usable_samples(
    corpus: Corpus, samples: list[Sample], asked: Sequence[str], simulated: bool, notes: list[str]
) -> list[Sample]:
    """The rows of live and of the attacks to use, failed ones included."""
    if not samples:
        raise BuildError("The dataset has no samples: run `uad-build forge` first.")
    names = method_words(asked)
    words = {sample.method: words_for(sample) for sample in samples}
    if unknown := names.difference([LIVE], *words.values()):
        raise BuildError(f"The dataset has no samples of {some_of(unknown)}.")
    attacks = {method for method, own in words.items() if not names or names.intersection(own)} - {LIVE}
    if unchecked := {s.method for s in samples if not s.checked} & attacks:
        notes.append(f"Left out, as forged with --unchecked: {some_of(unchecked)}.")
    methods = {LIVE, *attacks} - unchecked
    usable = sorted((s for s in samples if s.method in methods and s.checked), key=lambda s: s.sample_id)
    return usable if simulated else _without_needless_simulations(corpus, usable, asked, notes)


def _without_needless_simulations(
    corpus: Corpus, samples: list[Sample], asked: Sequence[str], notes: list[str]
) -> list[Sample]:
    """A source whose people have captured attacks needs no simulated ones. The other sources keep theirs."""
    filmed = {s.subject for s in samples if s.copied and s.family == "physical" and s.status == "ok"}
    sources = {video.source for video in corpus.videos.values() if video.subject in filmed}
    people = {video.subject for video in corpus.videos.values() if video.source in sources}
    needless = {
        s.sample_id: s for s in samples if s.simulated and s.subject in people and s.method not in asked
    }
    kept = [sample for sample in samples if sample.sample_id not in needless]
    if methods := {sample.method for sample in needless.values()}:
        partly = any(sample.method in methods for sample in kept)
        where = f" for the people of {some_of({source.name for source in sources})}" if partly else ""
        notes.append(
            f"Left out{where}, as captured attacks exist (--simulated keeps them): {some_of(methods)}."
        )
    return kept


def refuse_mixed_encodings(samples: list[Sample], corpus: Corpus) -> None:
    """A detector would learn the encoder instead of the attack."""
    encodings = {
        s.encoding.flags + (f" --frames {s.frames}" if s.frames and s.codec != "lossless" else ""): s.method
        for s in samples
        if s.frames is None
        or s.frames < corpus.videos[s.video_id].n_frames  # a short clip is whole either way
        if not corpus.is_still(s)
    }
    if len(encodings) > 1:
        found = " and ".join(f"{method} with {encoding}" for encoding, method in encodings.items())
        raise BuildError(
            f"Samples were encoded differently ({found}): forge them alike, or choose with --method."
        )


def refuse_mixed_settings(samples: list[Sample], notes: list[str]) -> None:
    """A `forge --replace` that was not finished leaves two attacks under one name."""
    recipes: dict[str, dict[tuple[int, ...], dict[str, Sample]]] = defaultdict(lambda: defaultdict(dict))
    for sample in samples:
        if sample.record and not sample.copied:
            recipes[sample.method][sample.versions][sample.recipe_key] = sample
    for method, by_version in recipes.items():
        for examples in (found.values() for found in by_version.values() if len(found) > 1):
            records = [read_json(sample.record) for sample in examples if sample.record]
            for part, word in RECIPE_PARTS.items():
                if len({key_of(record.get(part) or None) for record in records}) > 1:
                    raise BuildError(
                        f"The samples of {method} were made with different {word}: "
                        "finish `uad-build forge --replace`, or leave it out with --method."
                    )
        if len(by_version) > 1:
            notes.append(
                f"Some samples of {method} are from an earlier release: `forge --replace` renews them."
            )
