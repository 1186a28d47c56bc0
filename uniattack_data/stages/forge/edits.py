"""Blending edited faces into their frames, and judging the frames read back."""

from collections.abc import Iterator

import numpy as np

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import Array, Face, Image, Mask, Track, Verdict
from uniattack_data.faces.align import ARCFACE, RECOGNISER_CROP, transform
from uniattack_data.faces.blend import mix
from uniattack_data.faces.controls import alignment_of
from uniattack_data.faces.outline import Masks, covered_share, from_grid, uncovered
from uniattack_data.faces.recognise import SWAP_THRESHOLD_SHARE, Recogniser
from uniattack_data.faces.texture import is_grey, with_colour_of
from uniattack_data.media.decode import Frame
from uniattack_data.methods.base import Clip, Edit, Faces, Generator
from uniattack_data.stages.forge.renderers import Judgement, PixelProbe, Rendered, Renderer

LEAST_RESEMBLANCE = 0.15  # a detector still finds a head whose face is noise or a blank
LEAST_CONTRAST = 0.35  # of the face that a swap replaces
SLIGHT_COVER = 0.03  # see covered_share


class EditRenderer(Renderer):
    writes_mask = True

    def __init__(
        self, track: Track, method: Edit, clip: Clip, keys: set[int], identity: IdentityCheck | None
    ) -> None:
        super().__init__(track)
        self._editor = method.prepare(clip)
        self._crop = self._editor.crop or clip.crop
        self.precision = self._editor.precision
        self.notes = self._editor.notes
        self._masks = Masks(track, clip.rng, self._editor.mask, self._editor.outline)
        self.mask_kind = self._masks.kind
        self._swaps = method.swaps_identity
        self._keys = keys
        self._device = clip.device
        self._generated = isinstance(method, Generator)
        self._identity = identity

    def needs_face(self, key: bool) -> bool:
        return key or self._generated  # a network can lose the face in any frame

    def judge(self, index: int, image: Image, face: Face | None, evidence: PixelProbe) -> Judgement:
        changed = evidence.judge(image)
        if self._generated and evidence.resemblance < LEAST_RESEMBLANCE:
            changed = Judgement("face_lost", changed.score)
        elif self._swaps and evidence.contrast < LEAST_CONTRAST:
            changed = Judgement("smeared", changed.score)
        if self._identity is None or face is None or index not in self._keys:
            return changed
        cosines = self._identity.cosines(image, face.landmarks, self._cover(index))
        verdict = self._identity.verdict(**cosines) if changed.verdict == "verified" else changed.verdict
        return Judgement(verdict, changed.score, cosines)

    def measure(self, index: int, image: Image) -> dict[str, float]:
        if self._identity is None or index not in self._keys:
            return {}
        return self._identity.cosines(image, self.track.landmarks[index], self._cover(index))

    def _cover(self, index: int) -> Mask | None:
        """What is in front of the face, in a recogniser's crop, if it is enough to matter."""
        if (mesh := self.track.mesh) is None or covered_share(mesh, index) < SLIGHT_COVER:
            return None
        return 255 - from_grid(uncovered(mesh, index), RECOGNISER_CROP.matrix(ARCFACE), RECOGNISER_CROP.size)

    def alignment(self, index: int) -> tuple[float, ...]:
        return alignment_of(self._crop, self.track.landmarks[index])

    def render(self, frames: list[Frame]) -> Iterator[Rendered]:
        with_face = [frame for frame in frames if self.track.face(frame.index)]
        forged = dict(self._forged(with_face)) if with_face else {}
        return (forged.get(frame.index) or Rendered(frame.image, None) for frame in frames)

    def _forged(self, frames: list[Frame]) -> Iterator[tuple[int, Rendered]]:
        crop = self._crop
        indices = [frame.index for frame in frames]
        images = [frame.image for frame in frames]
        matrices, _, regions = zip(
            *(self._masks.place(index, crop, images[0].shape) for index in indices), strict=True
        )
        landmarks = np.stack(list(map(transform, self.track.landmarks[indices], matrices, strict=True)))
        if self._editor.generate and self._device != "cpu" and self._editor.sharpness is None:
            from uniattack_data.faces import on_device

            faces = on_device.cut(images, matrices, crop, self._device)
            blends = on_device.blend(images, regions, self._editor.generate(faces, landmarks, indices), faces)
        else:
            crops = list(map(crop.cut, images, matrices, strict=True))
            sharpness = self._editor.sharpness
            pairs = zip(images, regions, self._applied(crops, landmarks, frames), crops, strict=True)
            blends = [region.blends(image, both, sharpness) for image, region, *both in pairs]
        for index, image, region, (forged, control) in zip(indices, images, regions, blends, strict=True):
            # Other methods keep the pixels that they have always had in a dataset without a mesh.
            if (self.track.mesh or self._editor.sharpness) and is_grey(source := image[region.window]):
                forged = with_colour_of(source, forged)
            probe = PixelProbe.of(region.window, region.mask, image[region.window], forged, control)
            yield index, Rendered(region.placed(forged, image), self.track.boxes[index], region, probe)

    def _applied(self, crops: list[Image], landmarks: Array, frames: list[Frame]) -> list[Image]:
        indices = [frame.index for frame in frames]
        images = [frame.image for frame in frames]
        edited = self._editor.apply(Faces([crop.copy() for crop in crops], landmarks, indices, images))
        if [(crop.shape, crop.dtype) for crop in edited] != [(crop.shape, crop.dtype) for crop in crops]:
            raise BuildError("The method did not return one 8-bit crop of the same size for each face.")
        return edited


class IdentityCheck:
    """Whose face a deepfake shows, by the dataset's recogniser."""

    def __init__(self, recogniser: Recogniser, method: Edit, clip: Clip, people: list[Array]) -> None:
        """`people` are the embeddings of the donor and of the owner."""
        assert clip.donor is not None
        self._recogniser = recogniser
        self._method = method
        self._portraits = clip.donor.track.portraits, clip.portraits
        self._people = people

    def cosines(self, image: Image, landmarks: Array, cover: Mask | None = None) -> dict[str, float]:
        crop = RECOGNISER_CROP.align(image, landmarks)
        face = self._recogniser.embed(crop)
        (donor, owner) = self._people
        if cover is not None:
            # The owner's portraits may show the same hand, which would count as likeness. So both get it.
            donor, owner = (
                self._recogniser.enrol([mix(p, crop, cover) for p in own]) for own in self._portraits
            )
        return {
            "cosine_donor": round(float(face @ donor), 4),
            "cosine_owner": round(float(face @ owner), 4),
        }

    def verdict(self, cosine_donor: float, cosine_owner: float) -> Verdict:
        """A swap must be nearer its donor than its owner. A morph must match both, and others the owner."""
        if self._method.mixes_identities:
            return (
                "verified" if min(cosine_donor, cosine_owner) >= self._recogniser.threshold else "unmatched"
            )
        swap = self._method.swaps_identity
        # Noise is nearer the donor half of the time, so a network's face must also resemble somebody.
        cosine = max(cosine_donor, cosine_owner) / SWAP_THRESHOLD_SHARE if swap else cosine_owner
        if isinstance(self._method, Generator) and cosine < self._recogniser.threshold:
            return "face_lost"
        return "same_identity" if swap and cosine_donor <= cosine_owner else "verified"
