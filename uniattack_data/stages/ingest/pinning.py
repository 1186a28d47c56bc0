"""The settings that the first ingest fixes."""

from pathlib import Path

from uniattack_data.core.errors import BuildError, some_of
from uniattack_data.core.files import relative
from uniattack_data.faces.mesh_pack import find_mesh_pack, find_segmenter
from uniattack_data.faces.packs import DEFAULT_PACK, MTCNN, default_pack, find_pack
from uniattack_data.stages.ingest.intake import Intake
from uniattack_data.stages.ingest.options import IngestSettings
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.settings import FacePack, MeshPack, ModelFile, Settings

DEFAULT_KEY_FRAMES = 5
NOT_CHOSEN = FacePack(name="")


def pinned_settings(store: Dataset, intake: Intake, seed: int | None, key_frames: int | None) -> Settings:
    """All but a new dataset's face models, which may need a download."""
    if intake.known or intake.known_subjects:
        settings = store.settings()
        if seed not in (None, settings.seed):
            raise BuildError(f"This dataset was split with --seed {settings.seed}: use another --dataset.")
        if key_frames not in (None, settings.key_frames):
            raise BuildError(f"This dataset has --key-frames {settings.key_frames}: use another --dataset.")
    else:
        earlier = dict(store.settings()) if store.exists else {}
        pinned = {"faces": NOT_CHOSEN, "seed": seed or 0, "key_frames": key_frames or DEFAULT_KEY_FRAMES}
        settings = Settings.model_validate(earlier | pinned)
    settings.sources = sorted({*settings.sources, *(relative(path, store.root) for path in intake.sources)})
    return settings


def with_face_pack(settings: Settings, options: IngestSettings, notes: list[str]) -> Settings:
    pack = find_pack(options.faces) if options.faces else None
    if settings.faces == NOT_CHOSEN:
        if pack is None and (pack := default_pack()).name == MTCNN:
            notes.append(
                f"{DEFAULT_PACK} could not be downloaded, so this dataset uses {MTCNN}, with no recogniser."
            )
    elif pack:
        pack = _joined(settings.faces, pack, notes)
    pack = (pack or settings.faces).model_copy(update={"mesh": _mesh_pack(settings.faces, options, notes)})
    return settings.model_copy(update={"faces": pack})


def _mesh_pack(pinned: FacePack, options: IngestSettings, notes: list[str]) -> MeshPack | None:
    if options.no_mesh and options.segmenter:
        raise BuildError("--segmenter needs the face mesh: leave out --no-mesh.")
    segmenter = find_segmenter(options.segmenter) if options.segmenter else None
    if pinned != NOT_CHOSEN:
        if options.no_mesh and pinned.mesh:
            raise BuildError("This dataset has a face mesh: leave out --no-mesh, or use another --dataset.")
        if segmenter is None:
            return pinned.mesh
        moved = pinned.mesh and pinned.mesh.model_copy(update={"segmenter": segmenter})
        if not (moved and pinned.mesh and moved.key == pinned.mesh.key):
            raise BuildError("This dataset was not begun with this --segmenter: use another --dataset.")
        return moved
    if options.no_mesh:
        return None
    # Whoever names their own face models expects no download.
    mesh = find_mesh_pack(options.faces is None or segmenter is not None, segmenter)
    if mesh is None and segmenter:
        raise BuildError("--segmenter needs the face mesh: run `uad-build weights download mesh` first.")
    if mesh is None:
        notes.append(
            "This dataset has no face mesh, so edits use one template mask and paint over hands. "
            "For a mesh, run `uad-build weights download mesh` and ingest into a new --dataset."
        )
    return mesh


def _joined(pinned: FacePack, given: FacePack, notes: list[str]) -> FacePack:
    """The pinned models at their new place. A dataset with no recogniser may take one."""
    if pinned.recogniser and not pinned.recogniser_added and given.key == pinned.key:
        return given
    detector = given.detector if _same(given.detector, pinned.detector) else pinned.detector
    if given.recogniser and (pinned.recogniser is None or _same(given.recogniser, pinned.recogniser)):
        if pinned.recogniser is None:
            notes.append(
                "The dataset now has a recogniser, and keeps its detector. `forge --replace` makes the swaps "
                "again whose identity was not checked."
            )
        added = pinned.recogniser_added or pinned.recogniser is None
        changes = {"detector": detector, "recogniser": given.recogniser, "recogniser_added": added}
        return pinned.model_copy(update=changes)
    if given.recogniser is None and given.key == pinned.key:
        return pinned.model_copy(update={"detector": detector})
    other = (
        f", with {Path(pinned.recogniser.path).name}" if pinned.recogniser and pinned.recogniser_added else ""
    )
    raise BuildError(f"This dataset is pinned to --faces {pinned.name}{other}: use another --dataset.")


def _same(one: ModelFile | None, other: ModelFile | None) -> bool:
    return one is not None and other is not None and one.sha256 == other.sha256


def trusting(settings: Settings, names: list[str], intake: Intake) -> None:
    if unknown := set(names) - intake.people - intake.known_subjects.keys():
        raise BuildError(f"--trust names {some_of(unknown)}, who is no subject.")
    settings.trusted = sorted({*settings.trusted, *names})
