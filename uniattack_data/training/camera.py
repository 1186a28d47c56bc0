"""The camera model: a random camera that live crops and attacks pass through alike.

Footage is seldom as varied as the cameras that a detector meets, and forging leaves a face softer or noisier.
Without this, a detector learns that whatever is not as clean as the footage is an attack.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from uniattack_data.core.files import key_of
from uniattack_data.core.records import Array, Image
from uniattack_data.store.manifests import ManifestRow

LARGEST_TURN = 10.0  # degrees
ZOOMS = (0.95, 1.15)
LOWEST_RESOLUTION = 0.5  # of the crop's
# WebP is a video codec's key frame: it smooths skin as H.264 does, where JPEG leaves blocks and ringing.
QUALITIES = {".jpg": (50, 98), ".webp": (30, 85)}
QUALITY_FLAGS = {".jpg": cv2.IMWRITE_JPEG_QUALITY, ".webp": cv2.IMWRITE_WEBP_QUALITY}

ENOUGH_LIVE_CROPS, MOST_CAMERAS = 200, 5  # in dev, and for one of its videos


@dataclass(frozen=True)
class RandomCamera:
    """One draw of the camera model. Crops that are given the same draw differ only as they did before."""

    mirrored: bool
    turn: float  # degrees
    zoom: float
    side_light: Array  # the change in log brightness from the middle to the right and the lower edge
    gains: Array  # exposure and white balance, for red, green and blue
    gamma: float
    saturation: float
    resolution: float  # as a share of the crop's
    blur: float  # sigma, in pixels of the sensor
    noise: float  # sigma, in grey levels
    denoising: float  # the differences that are smoothed away, in grey levels
    sharpening: float
    codec: str
    quality: int | None
    noise_seed: int

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> RandomCamera:
        """Each flaw is left out of some draws, so that clean pictures stay among those that are seen."""

        def sometimes(chance: float, low: float, high: float, otherwise: float = 0.0) -> float:
            return rng.uniform(low, high) if rng.random() < chance else otherwise

        strength = sometimes(0.85, 0.5, 1)  # of the changes in light and colour
        codec = str(rng.choice(list(QUALITIES)))
        return cls(
            mirrored=rng.random() < 0.5,
            turn=rng.uniform(-LARGEST_TURN, LARGEST_TURN),
            zoom=rng.uniform(*ZOOMS),
            side_light=strength * rng.normal(0, 0.25, 2),
            gains=np.exp(strength * (rng.uniform(-0.7, 0.35) + rng.normal(0, 0.06, 3))),
            gamma=np.exp(strength * rng.uniform(-0.2, 0.5)),
            saturation=np.exp(strength * rng.uniform(-0.6, 0.4)),
            resolution=sometimes(0.6, LOWEST_RESOLUTION, 1, otherwise=1),
            blur=sometimes(0.2, 0.4, 1),
            noise=sometimes(0.4, 1, 5),
            denoising=sometimes(0.25, 10, 40),
            sharpening=sometimes(0.3, 0.3, 1.2),
            codec=codec,
            quality=round(sometimes(0.8, *QUALITIES[codec])) or None,
            noise_seed=int(rng.integers(2**63)),
        )

    @classmethod
    def of_video(cls, row: ManifestRow) -> RandomCamera:
        """A fixed draw, which a video's frames share with the attacks that were made from them."""
        return cls.drawn(np.random.default_rng(int(key_of(row.subject, row.video_id), 16)))

    def __call__(self, crop: Image) -> Image:
        """The square RGB crop as this camera would have recorded it, at the same size."""
        side = len(crop)
        sensor = round(side * self.resolution)
        light = self._lit(self.moved(crop).astype(np.float32))
        light = cv2.resize(light, (sensor, sensor), interpolation=cv2.INTER_AREA)
        if self.blur:
            light = cv2.GaussianBlur(light, (0, 0), self.blur)
        if self.noise:
            grain = np.random.default_rng(self.noise_seed).standard_normal((sensor, sensor, 4), np.float32)
            light = light + self.noise * (0.85 * grain[..., 3:] + 0.5 * grain[..., :3])
        if self.denoising:
            light = cv2.bilateralFilter(light, 5, self.denoising, 2)
        if self.sharpening:
            light += self.sharpening * (light - cv2.GaussianBlur(light, (0, 0), 1.2))
        picture = np.rint(light.clip(0, 255)).astype(np.uint8)
        if self.quality:
            picture = _through_codec(picture, self.codec, self.quality)
        return cv2.resize(picture, (side, side), interpolation=cv2.INTER_CUBIC)

    def matrix(self, side: int) -> Array:
        """The 2 x 3 matrix that takes a point of the crop to where this camera shows it."""
        middle = (side - 1) / 2
        matrix = cv2.getRotationMatrix2D((middle, middle), self.turn, self.zoom)
        return matrix @ np.array([[-1, 0, side - 1], [0, 1, 0], [0, 0, 1]]) if self.mirrored else matrix

    def moved(self, picture: Array) -> Array:
        """Only the change of view, which a crop's mask must follow."""
        side = len(picture)
        return cv2.warpAffine(
            picture, self.matrix(side), (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )

    def _lit(self, light: Array) -> Array:
        grey = cv2.cvtColor(light, cv2.COLOR_RGB2GRAY)[..., None]
        light = (grey + np.float32(self.saturation) * (light - grey)).clip(0, 255)
        across, down = np.exp(np.outer(self.side_light, np.linspace(-1, 1, len(light)))).astype(np.float32)
        gain = np.outer(down, across)[..., None] * (255 * self.gains).astype(np.float32)
        return np.minimum(cv2.pow(light / 255, self.gamma) * gain, 255)


def survives_camera(row: ManifestRow) -> bool:
    """An adversarial perturbation does not, and what is left of it would be live with the wrong label."""
    return row.family != "adversarial"


def through_more_cameras(dev: list[ManifestRow]) -> list[ManifestRow]:
    """Dev, with its live rows again under new names if they are few, or luck would set the threshold."""
    live = [row for row in dev if not row.label]
    return dev + [
        replace(row, video_id=f"{row.video_id}-camera{camera}", sample_id=f"{row.sample_id}-camera{camera}")
        for camera in range(2, min(math.ceil(ENOUGH_LIVE_CROPS / len(live)), MOST_CAMERAS) + 1)
        for row in live
    ]


def compressed(crop: Image, rng: np.random.Generator) -> Image:
    """The crop as a frame of a poorer video."""
    side = round(len(crop) * rng.uniform(0.7, 1))
    small = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)
    small = _through_codec(small, ".webp", round(rng.uniform(*QUALITIES[".webp"])))
    return cv2.resize(small, crop.shape[:2], interpolation=cv2.INTER_CUBIC)


def _through_codec(picture: Image, codec: str, quality: int) -> Image:
    _, file = cv2.imencode(codec, picture[..., ::-1], (QUALITY_FLAGS[codec], quality))
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))[..., ::-1]
