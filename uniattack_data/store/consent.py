"""The one place that decides whose face may be used. Every command that reads faces asks here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.files import relative, resolved
from uniattack_data.core.records import Sample, Subject, Video
from uniattack_data.core.tables import read_records
from uniattack_data.sources.subject_sheet import is_table, loose_spelling, read_consent, sheets_of
from uniattack_data.store.dataset import SUBJECTS_VIEW, Dataset
from uniattack_data.store.manifests import REFUSED, ManifestRow, Manifests
from uniattack_data.store.ownership import dataset_of, manifests_written_from
from uniattack_data.store.settings import ANY_SHEET, FOR_GOOD, Refusal, Settings


class Consent:
    """Who has refused, by name in any spelling and by the hashes of their files."""

    def __init__(self, refusals: list[Refusal]) -> None:
        self.refusals = refusals
        self._spellings = {loose_spelling(name) for refusal in refusals for name in refusal.names}
        self.files = {sha256 for refusal in refusals for sha256 in refusal.files}

    def refuses(self, *names: str) -> bool:
        return bool(self._spellings) and any(
            name and loose_spelling(name) in self._spellings for name in names
        )

    def bars(self, video: Video) -> bool:
        return video.sha256 in self.files or self.refuses(video.subject, video.donor_subject, video.shows)


class Withdrawn:
    """What a dataset still holds of those who refused. It is empty once a withdrawal has been carried out."""

    def __init__(self, consent: Consent, store: Dataset | None, videos: Iterable[Video]) -> None:
        self._consent, self._store = consent, store
        self.video_ids = {video.video_id for video in videos if consent.bars(video)}

    def includes(self, sample: Sample) -> bool:
        made_from = (sample.video_id, *sample.donor_videos)
        named = self._consent.refuses(sample.subject, sample.donor_subject)
        return named or not self.video_ids.isdisjoint(made_from)

    def shown_by(self, subject: str, donor_subject: str, sample_id: str) -> bool:
        """Whether a row of any manifests shows them."""
        return self._consent.refuses(subject, donor_subject) or sample_id in self._sample_ids

    @cached_property
    def _sample_ids(self) -> set[str]:
        samples = self._store.stored_samples() if self._store and self.video_ids else []
        return {sample.sample_id for sample in samples if self.includes(sample)}


def ask(
    store: Dataset,
    settings: Settings,
    subjects: Mapping[str, Subject],
    videos: Collection[Video],
    at_ingest: bool = False,
) -> Consent:
    """Read every sheet as it is now, and bring the refusals in `settings` up to date with them.

    A refusal by somebody whom the dataset does not know counts only at an ingest, which checks the name.
    """
    before = [refusal.model_copy(deep=True) for refusal in settings.refusals]
    names = _names_by_spelling(subjects, videos)
    known = {*names, *(loose_spelling(name) for refusal in before for name in refusal.names)}
    sheets = [sheet for source in settings.sources for sheet in sheets_of(resolved(source, store.root))]
    for sheet in dict.fromkeys([*sheets, store.root / SUBJECTS_VIEW]):
        answers = read_consent(sheet)
        strangers = {
            name for name, agreed in answers.items() if not agreed and loose_spelling(name) not in known
        }
        if strangers and sheet.parent == store.root and sheet not in sheets:
            raise BuildError(f"{sheet} refuses consent for {some_of(strangers)}, whom the dataset lacks.")
        if not at_ingest:
            answers = {name: agreed for name, agreed in answers.items() if name not in strangers}
        settings.refusals = _answered(settings.refusals, relative(sheet, store.root), answers)
    cover(settings.refusals, subjects, videos)
    settings.withdrawal_pending |= any(refusal not in before for refusal in settings.refusals)
    return Consent(settings.refusals)


def consent_of(
    store: Dataset, settings: Settings, subjects: Mapping[str, Subject], videos: Collection[Video]
) -> Consent:
    """Ask, and record what changed where that can be done, so that it stands if the sheet then goes."""
    before = settings.model_copy(deep=True)
    consent = ask(store, settings, subjects, videos)
    if settings != before:
        with suppress(BuildError), store.writing():  # it may be read-only, or in use
            if store.settings().refusals == before.refusals:
                changes = {"refusals": settings.refusals, "withdrawal_pending": settings.withdrawal_pending}
                tell_manifests(store, settings)
                store.save_settings(store.settings().model_copy(update=changes))
    return consent


def tell_manifests(store: Dataset, settings: Settings) -> None:
    """Until their rows are gone, manifests must know who refused, even if the dataset is moved away."""
    names = sorted({name for refusal in settings.refusals for name in refusal.names})
    for manifests in manifests_written_from(store):
        with suppress(PermissionError):
            manifests.note_refused(names)


def follow_moved_source(settings: Settings, root: Path, old: Path, new: Path) -> None:
    """A sheet that moved with its source, and still says no, takes over the refusals of its old place."""

    def made_in(source: Path) -> list[Refusal]:
        sheets = (r for r in settings.refusals if r.sheet not in (FOR_GOOD, ANY_SHEET, SUBJECTS_VIEW))
        folder = source.parent if is_table(source) else source
        return [refusal for refusal in sheets if resolved(refusal.sheet, root).parent == folder]

    heirs = [refusal for refusal in made_in(new) if resolved(refusal.sheet, root).exists()]
    for refusal in made_in(old):
        heir = next((heir for heir in heirs if Consent([heir]).refuses(*refusal.names)), None)
        if heir and not resolved(refusal.sheet, root).exists():
            heir.files |= refusal.files
            settings.refusals.remove(refusal)


def cover(refusals: list[Refusal], subjects: Mapping[str, Subject], videos: Collection[Video]) -> None:
    """Extend each refusal to the person's other names, and to the hashes of these videos that show them."""
    if not refusals:
        return
    names = _names_by_spelling(subjects, videos)
    shown = defaultdict(list)
    for video in videos:
        # A fake that failed may be a plain copy of its subject's own video.
        donor = video.donor_subject if video.status == "ok" else ""
        for name in filter(None, (video.subject, donor, video.shows)):
            shown[loose_spelling(name)].append(video)
    for refusal in refusals:
        others = {other for name in refusal.names for other in names.get(loose_spelling(name), ())}
        refusal.names += sorted(others - set(refusal.names))
        theirs = (video for name in refusal.names for video in shown[loose_spelling(name)])
        refusal.files |= {video.sha256: video.stamp for video in theirs if video.sha256}


def permitted(manifests: Manifests, rows: Iterable[ManifestRow]) -> list[ManifestRow]:
    """The rows that show nobody who has refused, as subject or donor."""
    withdrawn = withdrawn_from(manifests)
    return [row for row in rows if not withdrawn.shown_by(row.subject, row.donor_subject, row.sample_id)]


def permitted_rows_of(table: Path) -> list[ManifestRow]:
    """Read a table of manifests, or a user's own cut of one. Its crops tell which manifests to ask."""
    rows = read_records(table, ManifestRow)
    for root in {row.path.parent.parent.parent for row in rows}:
        if (manifests := Manifests(root)).exists:
            rows = permitted(manifests, rows)
    return rows


def withdrawn_from(manifests: Manifests) -> Withdrawn:
    """Ask the manifests' dataset or, if that is not at hand, the sheets of its sources, and their index."""
    if store := dataset_of(manifests):
        videos = store.videos()
        return Withdrawn(consent_of(store, store.settings(), store.subjects(), videos), store, videos)
    sources: list[Path] = [resolved(text, manifests.root) for text in manifests.index().get("sources", [])]
    answers = (
        item for source in sources for sheet in sheets_of(source) for item in read_consent(sheet).items()
    )
    names = [*manifests.index().get(REFUSED, []), *(name for name, agreed in answers if not agreed)]
    refusals = [Refusal(names=[name], sheet=ANY_SHEET) for name in names]
    return Withdrawn(Consent(refusals), None, [])


def _answered(refusals: list[Refusal], sheet: str, answers: Mapping[str, bool]) -> list[Refusal]:
    """Only the sheet that refused can say yes. An empty cell or a deleted row changes nothing."""
    said = {loose_spelling(name): agreed for name, agreed in answers.items()}
    standing, refused_here = [], set()
    for refusal in refusals:
        spellings = set(map(loose_spelling, refusal.names))
        heard = {said[name] for name in spellings if name in said}
        if refusal.sheet == ANY_SHEET and False in heard:
            refusal.sheet = sheet
        if refusal.sheet == sheet:
            refused_here |= spellings
        if heard != {True} or refusal.sheet not in (sheet, ANY_SHEET):
            standing.append(refusal)
    new = [
        name for name, agreed in answers.items() if not agreed and loose_spelling(name) not in refused_here
    ]
    return standing + [Refusal(names=[name], sheet=sheet) for name in new]


def _names_by_spelling(subjects: Mapping[str, Subject], videos: Iterable[Video]) -> dict[str, set[str]]:
    """All the names of the people whom a spelling can mean. A former name counts until somebody takes it."""
    names: dict[str, set[str]] = defaultdict(set)
    current = {*subjects, *(video.donor_subject for video in videos)} - {""}
    for name in current:
        own = {name, *(set(subjects[name].former_names) - current if name in subjects else ())}
        for one in own:
            names[loose_spelling(one)] |= own
    return names
