"""What a method is given and what it returns. A method never decodes, detects, blends or writes.

The owner is the person in the video that is being forged. The donor is another person of the same split,
who lends an identity or an expression. Images are RGB uint8 arrays, height x width x 3.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from pydantic import BaseModel

from uniattack_data.core.records import Array, Family, FrameResult, Image, Mask, Track
from uniattack_data.faces.align import NATIVE_CROP, RECOGNISER_CROP, Crop, CropSpec
from uniattack_data.faces.blend import face_mask
from uniattack_data.methods.victim_specs import Target
from uniattack_data.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

OPENING_FRAMES = 250  # of a donor: a short clip must not pay for decoding a long one
BATCH = 8  # the most frames that a method is given at once


@dataclass(frozen=True)
class Faces:
    """A batch of aligned faces, in the order of the clip."""

    crops: list[Image]
    landmarks: Array  # in the crop's pixels
    frames: Sequence[int] = ()  # each one's index in its video
    images: Sequence[Image] = ()  # the whole frames, when the faces are given to an editor


@dataclass(frozen=True)
class Attempt:
    """One try at perturbing the face of one frame."""

    crop: Image  # aligned, as the method's `crop` says
    mask: Mask  # the perturbation will be multiplied by this
    zoom: float  # frame pixels to a crop pixel
    key: bool  # a key frame starts from no perturbation
    failures: int = 0  # how often this frame has failed its check
    previous: Perturbed | None = None  # the result that failed last
    # Under a lossy codec: what a real encoder leaves of a masked perturbation.
    through_codec: Callable[[Array], Array] | None = None


@dataclass(frozen=True)
class Perturbed:
    """The result of an `Attempt`."""

    delta: Array  # float32 grey levels, in the crop's shape
    state: Array | None = None  # whatever else the method needs to go on
    warm: bool = False  # started from the perturbation of the frame before
    strengthened: bool = False  # taken past the published schedule


class Footage(Protocol):
    """One tracked video of a person."""

    @property
    def track(self) -> Track: ...

    @property
    def path(self) -> Path:
        """The source: a video, a still or a folder of frames."""

    @property
    def is_still(self) -> bool: ...

    def faces(self, crop: Crop, limit: int) -> Faces:
        """At most `limit` faces cut as `crop` says, evenly spaced over the first 250 tracked frames."""

    def stream(self, crop: Crop, frames: Sequence[int]) -> Iterator[Faces]:
        """The faces of these tracked frames cut as `crop` says, in order and in small batches."""


class Donor(Footage, Protocol):
    """The donor's video that is nearest in pose to the clip."""

    def portraits(self) -> Array:
        """ArcFace crops from all the donor's videos, N x 112 x 112 x 3."""


@dataclass(frozen=True, eq=False)
class Clip:
    """All that a method may know of the video that it is about to forge."""

    frame_size: tuple[int, int]  # width, height
    crop: Crop  # the method's, sized for this face
    portraits: Array  # ArcFace crops of the owner
    rng: np.random.Generator  # a method's only source of randomness
    donor: Donor | None = None  # given if the method `needs_donor`, or is to impersonate
    target: Target | None = None  # the victims and the goal of a perturbation
    lossy: bool = False  # whether the sample will be encoded as H.264
    device: str = "cpu"
    owner: Footage | None = None  # the video that is being forged
    networks: Any = None  # what a generator's `load` returned
    earlier: Sequence[Sequence[FrameResult]] = ()  # the key frames' verdicts in each try that failed


class Method(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A way to forge. Its fields are its settings, and its docstring's first line is its summary."""

    name: ClassVar[str]  # as given to --method
    family: ClassVar[Family]
    category: ClassVar[str] = ""  # its place in core.taxonomy, where that does not know its name
    version: ClassVar[int] = 1  # raise it when the same settings would give other pixels
    crop: ClassVar[CropSpec] = NATIVE_CROP  # how faces are aligned and cut for it
    attempts: ClassVar[int] = 1  # the most tries at a sample; more helps only if the next one differs
    # Rough costs on one core, for the estimate and the progress bar.
    seconds_per_frame: ClassVar[float] = 0.0
    seconds_per_key_frame: ClassVar[float] = 0.0  # on top of that

    @property
    def needs_donor(self) -> bool:
        return False

    @property
    def program(self) -> str:
        """The user's command line that it runs, if any. A recipe then needs --allow-command."""
        return ""

    def weights(self) -> dict[str, str]:
        """Load any weights that the method finds for itself.

        Returns:
            A hash of each by name. They go into the sample's key.

        Raises:
            BuildError: If they cannot be had.
        """
        return {}


@dataclass(frozen=True)
class Editor:
    """How an `Edit` changes the faces of one clip."""

    apply: Callable[[Faces], list[Image]]  # one new crop for each face, of the same size
    mask: Mask = field(default_factory=face_mask)  # in template units; see faces.blend
    crop: Crop | None = None  # in place of the method's, where the weights or the clip decide it
    precision: str = "float32"  # of its networks, for the sample's record
    notes: Mapping[str, Any] = field(default_factory=dict)  # choices that go into the sample's record
    # The same edit on tensors, N x 3 x size x size in 0..1, given the landmarks and the frames' indices.
    # On a GPU it is used in place of `apply`, and the faces stay there from cutting to blending.
    generate: Callable[[Tensor, Array, Sequence[int]], Tensor] | None = None
    # In a dataset with a mesh, in place of `mask`: draws the mask from a frame's mesh; see faces.outline.
    outline: Callable[[Array], Mask] | None = None
    # If given, the face gets the footage's grain, and this multiple of its sharpness. Only `apply` is used.
    sharpness: float | None = None


class Edit(Method, frozen=True):
    """A deepfake: it returns new crops, which are blended into their frames."""

    family = "deepfake"
    swaps_identity: ClassVar[bool] = False  # then the check also asks a recogniser
    mixes_identities: ClassVar[bool] = False  # then the face must match both its owner and its donor
    reads_the_source: ClassVar[bool] = False  # and not the faces given, so it can only open a chain

    @abstractmethod
    def prepare(self, clip: Clip) -> Editor:
        """Do the work that is needed once a clip. It is called anew for each try.

        Args:
            clip: The video, its donor and the random generator.

        Returns:
            The editor, which is given the clip's faces in order, at most BATCH at a time.
        """


class Generator(Edit, frozen=True):
    """An edit by published networks, which arrive as `Clip.networks`."""

    files: ClassVar[tuple[WeightFile, ...]]

    @property
    def needs_donor(self) -> bool:
        return True

    @abstractmethod
    def load(self, paths: Mapping[str, Path], device: str) -> Any:
        """Build the networks, once a worker.

        Args:
            paths: Each of `files` by its role. An optional file may be absent.
            device: "cpu", "cuda" or "cuda:N".

        Returns:
            Whatever `prepare` wants to find in `Clip.networks`.

        Raises:
            BuildError: If a file is damaged or holds another network. A `WeightsError` says which file.
        """


class Perturbation(Method, frozen=True):
    """An adversarial attack: it returns a perturbation of the crop, which is added to the frame."""

    family = "adversarial"
    crop = RECOGNISER_CROP.spec
    attempts = 6
    seconds_per_frame = 0.15
    seconds_per_key_frame = 1.0

    def template_mask(self) -> Mask | None:
        """Where it may change the picture, in template units (see faces.blend). None is the face."""
        return None

    @abstractmethod
    def prepare(self, clip: Clip) -> Callable[[Attempt], Perturbed]:
        """Do the work that is needed once a clip. It is called anew for each try.

        Args:
            clip: The video, the victims in its `target`, and the random generator.

        Returns:
            A function that is called on each face in order, and on later tries only on those that failed.
        """


# Takes a frame, its face's box if it has one, and the time in seconds. Returns the new frame and box.
Camera = Callable[[Image, Array | None, float], tuple[Image, Array | None]]


class Capture(Method, frozen=True):
    """A simulated physical attack: it returns whole frames, as a camera would see them presented."""

    family = "physical"
    attempts = 3

    @abstractmethod
    def prepare(self, clip: Clip) -> Camera:
        """Draw what stays the same over a clip. It is called anew for each try.

        Args:
            clip: The video's size, and the random generator.

        Returns:
            The camera, which is called on each frame in order.
        """
