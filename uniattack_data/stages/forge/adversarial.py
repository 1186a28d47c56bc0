"""Adding perturbations to frames, and asking the victims about the frames read back."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from uniattack_data.core.records import Array, Face, Image, Mask, Track
from uniattack_data.faces.blend import Region
from uniattack_data.faces.outline import Masks
from uniattack_data.media.decode import Frame
from uniattack_data.media.encode import through_h264
from uniattack_data.methods.base import Attempt, Clip, Perturbation, Perturbed
from uniattack_data.stages.forge.renderers import Judgement, Rendered, Renderer

SSIM_SIGMA = 1.5
SSIM_CONSTANTS = (0.01 * 255) ** 2, (0.03 * 255) ** 2
IDENTICAL_PSNR = 100.0


@dataclass(frozen=True)
class Evidence:
    perturbed: Perturbed
    region: Region
    clean: Image | None  # the region's pixels, unless a codec changes them in the live sample


class PerturbationRenderer(Renderer):
    writes_mask = True

    def __init__(
        self,
        track: Track,
        method: Perturbation,
        clip: Clip,
        keys: set[int],
        live_frames: Callable[[], Iterator[Frame]],
        earlier: Iterator[tuple[bool, Evidence | None]] | None,
        failures: Counter[int],
        crf: int | None,
        masks: Masks,
    ) -> None:
        """`earlier` tells, for each frame of the last attempt, whether it failed and what it was given."""
        from uniattack_data.methods.adversarial._victims import victims_for

        super().__init__(track)
        self._crop = clip.crop
        self._keys = keys
        self._masks = masks
        self.mask_kind = masks.kind
        self._earlier = earlier
        self._failures = failures
        self._perturb = method.prepare(clip)
        self._victims = victims_for(clip)
        self.precision = "+".join(dict.fromkeys(victim.precision for victim in self._victims))
        self._live = live_frames()
        self._crf = crf

    def render(self, frames: list[Frame]) -> Iterator[Rendered]:
        for frame in frames:
            failed, evidence = next(self._earlier) if self._earlier else (True, None)
            face = self.track.face(frame.index)
            if face is None:
                yield Rendered(frame.image, None)
                continue
            if failed or evidence is None:
                evidence = self._attacked(frame, evidence.perturbed if evidence else None)
            region = evidence.region
            image = region.placed(region.perturbed(frame.image, evidence.perturbed.delta), frame.image)
            yield Rendered(image, face.box, region, evidence)

    def needs_face(self, key: bool) -> bool:
        return True

    def judge(self, index: int, image: Image, face: Face | None, evidence: Evidence) -> Judgement:
        assert face is not None
        region = evidence.region
        if evidence.clean is None:
            # The live sample's frame, so that the codec's own damage is not taken for the attack's.
            clean = next(frame.image for frame in self._live if frame.index == index)
        else:
            clean = region.placed(evidence.clean, image)
        crops = [self._crop.align(picture, face.landmarks) for picture in (clean, image)]
        verdicts = [victim.judge(*crops) for victim in self._victims]
        verdict, score = next((pair for pair in verdicts if pair[0] != "verified"), verdicts[0])
        return Judgement(verdict, score, distortion(clean[region.window], image[region.window], region.mask))

    def marks(self, evidence: Evidence | None) -> dict[str, bool]:
        if evidence is None:
            return {}
        return {"warm": evidence.perturbed.warm, "strengthened": evidence.perturbed.strengthened}

    def _attacked(self, frame: Frame, previous: Perturbed | None) -> Evidence:
        matrix, mask, region = self._masks.place(frame.index, self._crop, frame.image.shape)
        attempt = Attempt(
            crop=self._crop.cut(frame.image, matrix),
            mask=mask,
            zoom=1 / float(np.hypot(*matrix[0, :2])),
            key=frame.index in self._keys,
            failures=self._failures[frame.index],
            previous=previous,
            through_codec=partial(self._through_codec, frame.image, region) if self._crf else None,
        )
        clean = None if self._crf else frame.image[region.window].copy()
        return Evidence(self._perturb(attempt), region, clean)

    def _through_codec(self, image: Image, region: Region, masked_delta: Array) -> Array:
        clean = image[region.window]
        forged = np.clip(np.rint(clean + region.warp(masked_delta)), 0, 255).astype(np.uint8)
        return region.unwarp(through_h264(forged, self._crf).astype(np.float32) - clean, self._crop.size)


def distortion(live: Image, forged: Image, mask: Mask) -> dict[str, float]:
    """PSNR and SSIM where the mask is at least half, and the largest change anywhere in the window."""
    face = cv2.compare(mask, (max(1, int(mask.max()) // 2),), cv2.CMP_GE)  # type: ignore[call-overload]
    error = cv2.norm(live, forged, cv2.NORM_L2SQR, face) / max(1, 3 * cv2.countNonZero(face))
    return {
        "psnr": round(float(10 * np.log10(255**2 / error)), 2) if error else IDENTICAL_PSNR,
        "ssim": round(cv2.mean(_ssim_map(live, forged), face)[0], 4),
        "linf": cv2.norm(live, forged, cv2.NORM_INF),
    }


def _ssim_map(a: Image, b: Image) -> Array:
    """Wang et al.'s index on luma, with their Gaussian window. It runs on every frame, hence OpenCV."""
    x, y = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32) for image in (a, b))
    mean_x, mean_y, squares, product = (
        cv2.GaussianBlur(v, (11, 11), SSIM_SIGMA) for v in (x, y, x * x + y * y, x * y)
    )
    means = mean_x * mean_y
    mean_squares = mean_x**2 + mean_y**2
    c1, c2 = SSIM_CONSTANTS
    numerator = (2 * means + c1) * (2 * (product - means) + c2)
    return numerator / ((mean_squares + c1) * (squares - mean_squares + c2))
