"""How a method's output becomes a frame, and how that frame is judged once read back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from uniattack_data.core.records import Array, Face, Flaw, Image, Mask, Track, Verdict
from uniattack_data.faces.blend import Region
from uniattack_data.media.decode import Frame
from uniattack_data.methods.base import Capture, Clip

EDIT_MARGIN = 2.0  # mean grey levels, beyond what aligning and blending back does by itself
# A dark or flat face cannot change by as much, so its margin is this share of its spread of brightness.
MARGIN_OVER_CONTRAST, LEAST_MARGIN = 0.08, 0.2
PROBE_GRID = 48


@dataclass(frozen=True)
class Rendered:
    image: Image
    box: Array | None  # where the face should be found; None if this frame has none
    region: Region | None = None
    evidence: Any = None  # what `judge` needs; it waits on disk meanwhile


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    score: float | None = None
    measures: dict[str, float] = field(default_factory=dict)


class Renderer:
    """Makes frames with a method, and judges them once read back. This base class only copies them."""

    writes_mask = False
    mask_kind = ""  # "mesh" or "template", where it writes one
    precision = "float32"
    notes: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, track: Track) -> None:
        self.track = track

    def render(self, frames: list[Frame]) -> Iterator[Rendered]:
        """One result for each of a batch of source frames, in order."""
        for frame in frames:
            face = self.track.face(frame.index)
            yield Rendered(frame.image, face.box if face else None)

    def flaw(self, index: int) -> Flaw | None:
        """Why the source's frame is of no use, whatever is made from it."""
        return cast(Flaw, str(self.track.mesh.flaws[index])) or None if self.track.mesh else None

    def needs_face(self, key: bool) -> bool:
        """Whether to find the face afresh in the frame read back."""
        return key

    def judge(self, index: int, image: Image, face: Face | None, evidence: Any) -> Judgement:
        """The verdict on the frame read back, given the face found afresh and what `render` kept."""
        return Judgement("verified")

    def measure(self, index: int, image: Image) -> dict[str, float]:
        """What can be measured of a frame that is not judged."""
        return {}

    def alignment(self, index: int) -> tuple[float, ...] | None:
        """How an edit cut the face from this frame, so that its control can be cut alike."""
        return None

    def marks(self, evidence: Any) -> dict[str, bool]:
        """How the frame was made, for its row of verdicts."""
        return {}


@dataclass(frozen=True)
class PixelProbe:
    """A grid of the face's pixels before and after forging, so that checking need not decode the source."""

    where: tuple[Array, Array]
    source: Array
    forged: Array
    allowance: float  # the change that aligning and blending back makes by itself
    replaced: Array  # which of them lie wholly inside the mask

    @classmethod
    def of(
        cls, window: tuple[slice, slice], mask: Mask, source: Image, forged: Image, control: Image
    ) -> PixelProbe:
        step = max(1, max(mask.shape) // PROBE_GRID)
        grid = mask[::step, ::step]
        rows, columns = (step * axis for axis in np.nonzero(grid >= grid.max() / 2))
        before, after, untouched = (pixels[rows, columns] for pixels in (source, forged, control))
        where = rows + window[0].start, columns + window[1].start
        return cls(where, before, after, _distance(before, untouched), mask[rows, columns] == grid.max())

    @property
    def resemblance(self) -> float:
        """The share of the source's pattern of light and dark that the forged face keeps."""
        before, after = (pixels[self.replaced].mean(axis=1) for pixels in (self.source, self.forged))
        return float((before - before.mean()) @ after / (len(before) * before.var() + 1e-6))

    @property
    def contrast(self) -> float:
        """The forged face's spread of brightness, over the source's."""
        before, after = (pixels[self.replaced].mean(axis=1).std() for pixels in (self.source, self.forged))
        return float((after + 1e-6) / (before + 1e-6))

    def judge(self, image: Image) -> Judgement:
        written = image[self.where]
        # Whatever a lossy codec changed is not credited to the method.
        change = _distance(written, self.source) - _distance(written, self.forged) - self.allowance
        margin = np.clip(MARGIN_OVER_CONTRAST * self.source.mean(axis=1).std(), LEAST_MARGIN, EDIT_MARGIN)
        return Judgement("verified" if change >= margin else "unchanged", change)


def _distance(a: Array, b: Array) -> float:
    return float(np.abs(a.astype(np.int16) - b).mean())


class CaptureRenderer(Renderer):
    def __init__(self, track: Track, method: Capture, clip: Clip) -> None:
        super().__init__(track)
        self._camera = method.prepare(clip)

    def judge(self, index: int, image: Image, face: Face | None, evidence: PixelProbe) -> Judgement:
        return evidence.judge(image)

    def render(self, frames: list[Frame]) -> Iterator[Rendered]:
        for frame in frames:
            face = self.track.face(frame.index)
            seconds = float(frame.pts * frame.time_base)
            image, box = self._camera(frame.image, face.box if face else None, seconds)
            if box is None:
                yield Rendered(image, None)
                continue
            extent = np.array(image.shape[1::-1])
            left, top = start = np.clip(box[:2], 0, extent - 1).astype(int)
            right, bottom = np.clip(box[2:], start + 1, extent).astype(int)
            window = slice(top, bottom), slice(left, right)
            source = frame.image[window]
            whole = np.ones((bottom - top, right - left), np.uint8)
            yield Rendered(image, box, evidence=PixelProbe.of(window, whole, source, image[window], source))
