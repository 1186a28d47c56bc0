"""Adding perturbations to frames, and asking the victims about the frames read back."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from uniattack_data.faces.align import transform
from uniattack_data.faces.blend import Region, face_mask, fit_mask
from uniattack_data.media.decode import Frame
from uniattack_data.methods.base import Attempt, Clip, Perturbation, Perturbed
from uniattack_data.records import Face, Image, Track, Verdict
from uniattack_data.stages.forge.renderers import Rendered, Renderer


class PerturbationRenderer(Renderer):
    writes_mask = True

    def __init__(
        self,
        track: Track,
        method: Perturbation,
        clip: Clip,
        keys: set[int],
        live_frames: Callable[[], Iterator[Frame]],
        earlier: Iterator[tuple[bool, Perturbed | None]] | None,
        failures: Counter[int],
    ) -> None:
        """`earlier` tells, for each frame of the last attempt, whether it failed and what it was given."""
        from uniattack_data.methods.adversarial._victims import victims_for

        super().__init__(track)
        self._crop, self._keys, self._earlier, self._failures = clip.crop, keys, earlier, failures
        self._perturb, self._victims = method.prepare(clip), victims_for(clip)
        self._live = live_frames()

    def render(self, frames: list[Frame]) -> Iterator[Rendered]:
        for frame in frames:
            failed, perturbed = next(self._earlier) if self._earlier else (True, None)
            face = self.track.face(frame.index)
            if face is None:
                yield Rendered(frame.image, None)
                continue
            matrix = self._crop.matrix(face.landmarks)
            mask = fit_mask(face_mask(), self._crop, transform(face.landmarks, matrix))
            if failed or perturbed is None:
                crop, zoom = self._crop.cut(frame.image, matrix), 1 / float(np.hypot(*matrix[0, :2]))
                key, failures = frame.index in self._keys, self._failures[frame.index]
                perturbed = self._perturb(Attempt(crop, mask, zoom, key, failures, perturbed))
            region = Region.of(mask, matrix, frame.image.shape)
            image = region.placed(region.perturbed(frame.image, perturbed.delta), frame.image)
            yield Rendered(image, face.box, region, perturbed)

    def needs_face(self, key: bool) -> bool:
        return True

    def judge(
        self, index: int, image: Image, face: Face | None, evidence: Perturbed
    ) -> tuple[Verdict, float]:
        assert face is not None
        # The clean frame is the live sample's, so that the codec's own damage is not taken for the attack's.
        clean = next(frame.image for frame in self._live if frame.index == index)
        crops = [self._crop.align(picture, face.landmarks) for picture in (clean, image)]
        verdicts = [victim.judge(*crops) for victim in self._victims]
        return next((verdict for verdict in verdicts if verdict[0] != "verified"), verdicts[0])
