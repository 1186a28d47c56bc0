"""The frozen types that flow through a build: Video, Track, Sample."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from uniattack_data.core.errors import BuildError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from uniattack_data.core.frame_rows import FrameRows

    Array = NDArray[Any]
else:
    Array = Any  # the command line reads this file, and must not wait for NumPy

Image = Array  # RGB uint8, height x width x 3
Mask = Array  # uint8, height x width; 255 is fully replaced

Split = Literal["train", "dev", "test"]
Family = Literal["live", "physical", "deepfake", "adversarial"]
RowStatus = Literal["ok", "failed"]
Codec = Literal["lossless", "h264"]
Presence = Literal["present", "missing", "replaced", "unlisted", "unreadable"]  # of a video's source
MediaKind = Literal["video", "frames", "still"]
Flaw = Literal["upside_down", "turned", "covered", "smeared"]  # why a frame is of no use, live or forged
Check = Literal["face", "identity", "change"]  # there through the clip; the named person's; unlike its twin's
Verdict = Literal[
    "verified",
    "unchecked",
    "imported",
    "no_face",
    "face_lost",
    "unchanged",
    "same_identity",
    "unmatched",
    "not_fooled",
    "clean_fools",
    Flaw,
]

SPLITS: tuple[Split, ...] = get_args(Split)
SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation", "eval"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
FLAWS: tuple[Flaw, ...] = get_args(Flaw)
USABLE: tuple[Verdict, ...] = ("verified", "imported")  # an import is judged as a whole, at ingest
ATTACKED: tuple[Verdict, ...] = (*USABLE, "not_fooled")
FAMILIES: tuple[Family, ...] = get_args(Family)
DIGITAL: tuple[Family, ...] = ("deepfake", "adversarial")
LIVE = "live"
SUBJECT_COLUMNS = ("subject", "split", "donor_subject", "present")
PAPER_DEEPFAKES = ("simswap", "insightface", "facedancer", "safa", "dagan", "oneshotth")
PAPER_ADVERSARIAL = ("advdrop", "alma", "demiguise", "fgtm", "ila-da", "ssah")
CAPTURED_ATTACKS = ("print", "replay", "mask")
COPIED = (LIVE, *CAPTURED_ATTACKS)  # filmed, so only ever ingested and copied


DEFAULT_CRF = 18


class Encoding(NamedTuple):
    codec: Codec
    crf: int | None = None  # H.264's constant rate factor: higher is smaller and worse

    @property
    def name(self) -> str:
        return self.codec if self.crf is None else f"c{self.crf}"

    @property
    def flags(self) -> str:
        return f"--codec {self.codec}" + ("" if self.crf is None else f" --crf {self.crf}")

    def loss(self) -> int:
        """Sorts the best first."""
        return -1 if self.crf is None else self.crf


LOSSLESS = Encoding("lossless")


def encoding_for(codec: Codec, crf: int | None) -> Encoding:
    if codec == "lossless" and crf is not None:
        raise BuildError("--crf goes with --codec h264.")
    return Encoding(codec, (crf or DEFAULT_CRF) if codec == "h264" else None)


@dataclass(frozen=True)
class Subject:
    subject: str
    split: Split
    donor_subject: str = ""
    present: bool = True  # people who leave keep their row, so that they return to the same split
    attributes: dict[str, str] = field(default_factory=dict)
    former_names: tuple[str, ...] = ()  # a refusal under one of these counts too


@dataclass(frozen=True)
class Video:
    """One source: a video file, a folder of frames or a still."""

    video_id: str
    path: Path
    subject: str
    family: Family
    method: str
    kind: MediaKind
    name: str  # the path below the source folder
    split: Split = "train"
    status: RowStatus = "ok"
    reason: str = ""
    n_frames: int = 0
    n_faces: int = 0
    width: int = 0
    height: int = 0
    sha256: str = ""
    stamp: str = ""  # sizes and times of change, which spare hashing the source again
    track_key: str = ""
    donor_subject: str = ""  # of an imported fake, where its corpus names one
    tags: tuple[str, ...] = ()  # each NAME=VALUE, such as environment=outdoor
    layout: str = "plain"
    source: Path = Path()  # what was given to ingest
    presence: Presence = "present"  # at the last ingest; the samples of a missing video stay usable
    track_version: int = 1
    face: str = ""  # tells which face is followed, if not the largest of the first frame
    recognised: tuple[str, ...] = ()  # "subject" or "donor", where its source names none and ingest gave one
    checks: tuple[Check, ...] = ()  # those that it passed
    doubt: str = ""  # why it failed one
    shows: str = ""  # whom it showed instead

    @property
    def unnamed(self) -> bool:
        """Whether its source does not say whom it shows."""
        return not self.subject or "subject" in self.recognised

    @property
    def not_checked(self) -> tuple[Check, ...]:
        """What could not be confirmed of an imported fake."""
        needed: tuple[Check, ...] = ("identity", "change") if self.imported else ()
        return tuple(check for check in needed if check not in self.checks)

    @property
    def imported(self) -> bool:
        """Whether it is a fake that somebody else made."""
        return self.family in DIGITAL


@dataclass(frozen=True)
class Face:
    box: Array  # left, top, right, bottom
    landmarks: Array  # 5 x 2: eyes, nose tip, mouth corners, each pair from the picture's left


@dataclass(frozen=True)
class MeshTrack:
    """A track's face mesh in every frame. Read `points` and `covers` through faces.outline."""

    points: FrameRows  # frames x 468 x 3
    covers: FrameRows  # frames x 128 x 16: a bit for each place where something is in front of the face
    flaws: Array  # a Flaw for each frame, or an empty string
    layout: Array  # each point's place in the unfolded face
    triangles: Array


@dataclass(frozen=True)
class Track:
    """One person's face in every frame of a video. Gaps hold NaN."""

    boxes: Array
    landmarks: Array
    portraits: Array  # a few aligned crops, from which any recogniser can enrol the person
    mesh: MeshTrack | None = None

    @property
    def tracked(self) -> Array:
        import numpy as np

        return np.flatnonzero(~np.isnan(self.boxes[:, 0]))

    @property
    def usable(self) -> Array:
        """The tracked frames that have no flaw. Without a mesh, none is known to have one."""
        tracked = self.tracked
        return tracked if self.mesh is None else tracked[self.mesh.flaws[tracked] == ""]

    def face(self, index: int) -> Face | None:
        return None if math.isnan(self.boxes[index, 0]) else Face(self.boxes[index], self.landmarks[index])


@dataclass(frozen=True)
class Sample:
    """A row of samples.csv. Failed samples have no files but their record."""

    sample_id: str
    path: Path | None
    video_id: str
    subject: str
    donor_subject: str
    split: Split
    family: Family
    method: str
    status: RowStatus
    reason: str = ""
    n_frames: int = 0
    n_faces: int = 0
    n_verified: int = 0
    checked: bool = True
    simulated: bool = False
    victim: str = ""
    success_rate: float | None = None  # verified frames over those with a face
    psnr: float | None = None  # these three are for adversarial samples: two means and a maximum
    ssim: float | None = None
    linf: float | None = None
    cosine_donor: float | None = None  # these two are means over the key frames of a deepfake
    cosine_owner: float | None = None
    codec: Codec = "lossless"
    frames: int | None = None  # as asked with --frames; None is the whole video
    mask: Path | None = None
    verdicts: Path | None = None
    record: Path | None = None
    key: str = ""
    inputs_key: str = ""  # the part of the key that ingest decides
    imported: bool = False  # a fake of another corpus: copied, and checked at ingest
    variant_of: str = ""  # the method, where `method` is a name given with --name
    crf: int | None = None
    extra_donor: str = ""  # tells apart the samples that --donors adds
    donor_videos: tuple[str, ...] = ()
    source_hash: str = ""
    track_key: str = ""
    recipe_key: str = ""  # the same for all samples that were made with the same settings
    versions: tuple[int, ...] = ()  # of the pipeline and of the method
    not_checked: tuple[Check, ...] = ()  # what could not be confirmed of an import or a swap
    category: str = ""  # in core.taxonomy, where it is known

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.codec, self.crf)

    @property
    def copied(self) -> bool:
        """Whether it is its source video, and not forged from it."""
        return self.imported or not (self.simulated or self.family in DIGITAL)

    @property
    def lacks_identity_check(self) -> bool:
        """Whether it was forged from a donor's face with no recogniser to say whose face came out."""
        from_donor = self.family == "deepfake" and bool(self.donor_videos)
        return from_donor and self.status == "ok" and self.cosine_owner is None


@dataclass(frozen=True)
class FrameResult:
    """A row of a sample's verdicts file."""

    frame: int  # index in the source
    pts: int  # timestamp in the sample
    verdict: Verdict
    key: bool = False
    score: float | None = None
    box: tuple[float, ...] | None = None  # the face found afresh, on key frames
    warm: bool = False
    strengthened: bool = False
    psnr: float | None = None
    ssim: float | None = None
    linf: float | None = None
    cosine_donor: float | None = None
    cosine_owner: float | None = None
    landmarks: tuple[float, ...] | None = None  # found with the box: x and y of five points
    alignment: tuple[float, ...] | None = None  # of an edit's crop, on key frames; see faces.controls
