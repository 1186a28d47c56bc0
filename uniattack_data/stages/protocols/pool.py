"""The verified key frames of a dataset, and the draws that protocols make from them."""

from collections import Counter, defaultdict

from uniattack_data import methods as registry
from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.files import key_of
from uniattack_data.core.grouping import lists_by_key
from uniattack_data.core.records import COPIED, FAMILIES, SPLITS, Sample, Split
from uniattack_data.core.taxonomy import CATEGORIES
from uniattack_data.sources.layouts import is_never_live
from uniattack_data.stages.protocols.cropping import Drawn, KeyFrame, key_frames_of
from uniattack_data.stages.protocols.definition import ANY, EACH, Conditions, Draw, Protocol
from uniattack_data.stages.protocols.usable import category_word, method_words, words_for
from uniattack_data.store.corpus import Corpus

MOST_VALUES = 100  # of one for_each


class Pool:
    def __init__(self, corpus: Corpus, usable: list[Sample], unfooled: str = "exclude") -> None:
        self._unfooled = unfooled
        self.corpus = corpus
        self.samples = {sample.sample_id: sample for sample in usable if sample.status == "ok"}
        self.attacks = {sample.method: sample.family for sample in usable if sample.family != "live"}
        self.for_everyone = {
            sample.method
            for sample in usable
            if not sample.imported and not (sample.video_id and is_never_live(corpus.videos[sample.video_id]))
        }
        if any(sample.copied and sample.family == "physical" for sample in self.samples.values()):
            self.for_everyone -= {sample.method for sample in usable if sample.simulated}
        self._frames: Drawn = {}
        self._live = {s.video_id: s for s in self.samples.values() if s.family == "live"}
        self._by_method = lists_by_key((words_for(sample), sample) for sample in self.samples.values())
        self._values: dict[str, set[str]] = defaultdict(set)
        facts = {fact for subject in corpus.subjects.values() for fact in subject.attributes.items()}
        for name, value in facts | {t.partition("=")[::2] for v in corpus.videos.values() for t in v.tags}:
            self._values[name].add(value)

    def expanded(self, protocols: dict[str, Protocol], own: set[str]) -> dict[str, Protocol]:
        """One protocol for each value of a `for_each`."""
        expanded: dict[str, Protocol] = {}
        for name, protocol in protocols.items():
            if name in own:
                self._check_words(name, protocol)
            values = self._each(protocol.for_each) if protocol.for_each else None
            for title, one in [protocol.given(name, v) for v in values] if values else [(name, protocol)]:
                if expanded.setdefault(title, one) is not one:
                    raise BuildError(
                        f"Two protocols would be named '{title}': rename one, or what it is for."
                    )
        return expanded

    def draw(self, draw: Draw, split: Split) -> Drawn:
        wanted = method_words(draw.methods)
        unwanted = method_words(draw.except_)
        people = draw.people or [split]
        samples = [
            sample
            for names, group in self._by_method.items()
            if wanted.intersection(names) and unwanted.isdisjoint(names)
            for sample in group
            if sample.split in people
            and draw.imported in (None, sample.imported)
            and self._meets(sample, draw)
        ]
        samples = [sample for sample in samples if self.frames(sample)]
        if draw.part:
            ordered = self._in_order(samples)
            chosen = set(ordered[slice(*(round(share * len(ordered)) for share in draw.part))])
            samples = [sample for sample in samples if sample.subject in chosen]
        return {sample.sample_id: _spread(self.frames(sample), draw.frames) for sample in samples}

    def frames(self, sample: Sample) -> list[KeyFrame]:
        """A forged frame is drawn only where its live twin is."""
        if sample.sample_id not in self._frames:
            frames = key_frames_of(sample)
            if sample.victim and self._unfooled != "include":
                frames = [frame for frame in frames if frame.unfooled == (self._unfooled == "only")]
            if sample.family != "live" and self.corpus.videos[sample.video_id].family == "live":
                live = self._live.get(sample.video_id)
                twins = {frame.frame for frame in self.frames(live)} if live else set()
                frames = [frame for frame in frames if frame.frame in twins]
            self._frames[sample.sample_id] = frames
        return self._frames[sample.sample_id]

    def _meets(self, sample: Sample, draw: Draw) -> bool:
        """A donor's face is in the picture too, so what is known of them must meet the conditions."""
        if not draw.where and not draw.where_not:
            return True
        tags = dict(tag.partition("=")[::2] for tag in self.corpus.videos[sample.video_id].tags)
        facts = (
            {"subject": sample.subject.casefold()} | self.corpus.subjects[sample.subject].attributes | tags
        )
        donor = self.corpus.subjects.get(sample.donor_subject)
        return all(
            all(_matches(known, draw.where)) and not any(_matches(known, draw.where_not))
            for known in ([facts, facts | donor.attributes] if donor else [facts])
        )

    def _in_order(self, samples: list[Sample]) -> list[str]:
        """People with every method come first, then by split, with like people spread evenly."""
        methods = Counter(subject for subject, _ in {(sample.subject, sample.method) for sample in samples})
        most = max(methods.values(), default=0)
        seed = self.corpus.settings.seed
        alike = defaultdict(list)
        for name in sorted(methods, key=lambda name: (methods[name] < most, key_of(seed, "part", name))):
            subject = self.corpus.subjects[name]
            alike[subject.split, frozenset(subject.attributes.items())].append(name)
        keys = (
            (methods[name] < most, SPLITS.index(split), (place + 0.5) / len(names), key_of(seed, name), name)
            for (split, _), names in alike.items()
            for place, name in enumerate(names)
        )
        return [key[-1] for key in sorted(keys)]

    def _each(self, what: str) -> list[str]:
        own: dict[str, set[str]] = {
            "method": {*map(str.lower, self.attacks)},
            "attack_category": set(map(category_word, self.samples.values())) - {""},
            "family": {*self.attacks.values()},
        }
        values = sorted(own[what] if what in own else self._values.get(what, ()))
        if not values:
            lack = (
                "no attacks: run `uad-build forge`" if what in own else f"no '{what}': add it to subjects.csv"
            )
            raise BuildError(f"The dataset has {lack}.")
        if len(values) > MOST_VALUES:
            raise BuildError(f"for_each: {what} would make {len(values):,} protocols, past {MOST_VALUES}.")
        return values

    def _check_words(self, name: str, protocol: Protocol) -> None:
        """A mistyped word after `except` or `where_not` would leave in what it was meant to keep out."""
        built_in = {*FAMILIES, *COPIED, *CATEGORIES, *registry.PAPER, *registry.method_names()}
        methods = built_in | set(map(str.lower, self.attacks))
        placeholder = {EACH} if protocol.for_each else set()
        values = self._values | {"subject": {subject.casefold() for subject in self.corpus.subjects}}
        for draw in (draw for draws in protocol.draws.values() for draw in draws):
            if unknown := method_words(draw.methods + draw.except_) - methods - placeholder:
                raise BuildError(
                    f"Protocol {name} names {some_of(unknown)}, which is no method or family, nor a category."
                )
            for column, words in [*draw.where.items(), *draw.where_not.items()]:
                if column not in values:
                    raise BuildError(
                        f"Protocol {name} asks for '{column}': the dataset has {some_of(values)}."
                    )
                if unknown := set(words) - values[column] - placeholder - {ANY}:
                    raise BuildError(
                        f"Protocol {name} asks for {column} {some_of(unknown)}: "
                        f"the dataset has {some_of(values[column])}."
                    )


def _matches(facts: dict[str, str], conditions: Conditions) -> list[bool]:
    return [name in facts and (ANY in words or facts[name] in words) for name, words in conditions.items()]


def _spread(frames: list[KeyFrame], count: int | None) -> list[KeyFrame]:
    """The first, the last and evenly between: for one, two or three, those that `forge --frames` makes."""
    if count is None or count >= len(frames):
        return frames
    return [frames[round(place * (len(frames) - 1) / max(count - 1, 1))] for place in range(count)]
