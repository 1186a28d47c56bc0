"""One frame of the subject's face, posed as each frame's head and given the donor's expression."""

from functools import cache

import cv2
import numpy as np

from uniattack_data.faces.align import Crop
from uniattack_data.faces.blend import MASK_PIXELS_PER_UNIT, face_mask, fit_mask
from uniattack_data.methods.base import Clip, Editor, Faces
from uniattack_data.methods.deepfake._head_crop import SIZE, SPEC
from uniattack_data.methods.deepfake._performance import Performance, Pose
from uniattack_data.networks.inference import as_batch, as_images
from uniattack_data.networks.reenactment.animator import Animator
from uniattack_data.records import Array, Image, Mask

BROW, JAW_ROOM = 32, 1.15  # the mask is stretched down from the brow, in template units, to hold an open jaw
LIGHT_GRID, LIGHT_BLUR = 32, 4.0
LIGHT_SPREAD = 0.25  # in the logarithm of the gain
DARKEST = 4.0  # grey levels, below which a ratio is noise


def puppet_editor(clip: Clip, margin: float, relight: bool) -> Editor:
    assert clip.owner is not None and clip.donor is not None
    animator: Animator = clip.networks
    source = Pose(clip.owner, animator, margin)
    donor = Performance(clip.donor, animator, margin, source, still=len(clip.owner.track.tracked) == 1)
    render = animator.animate(source.image, source.motion)

    def apply(faces: Faces) -> list[Image]:
        heads = animator.read(as_batch(faces.crops, animator.device))
        turning = source.turning.part_of(animator.expression(heads, source.motion), faces.landmarks)
        crops = as_images(
            render(animator.with_expression(heads, source.motion, turning + donor.at(faces.frames)))
        )
        return list(map(relit, crops, faces.crops, faces.landmarks)) if relight else crops

    notes = {"variant": animator.variant, "source_frame": source.frame, **donor.notes}
    return Editor(apply, jaw_mask(), source.crop, animator.precision, notes)


@cache
def jaw_mask() -> Mask:
    stretch = np.array([[1, 0, 0], [0, JAW_ROOM, (1 - JAW_ROOM) * BROW * MASK_PIXELS_PER_UNIT]])
    return cv2.warpAffine(face_mask(), stretch, face_mask().shape)


def relit(face: Image, frame: Image, landmarks: Array) -> Image:
    """The source is one moment of the clip, so its light must follow the frames'."""
    wanted, given = (cv2.resize(i, (LIGHT_GRID,) * 2, interpolation=cv2.INTER_AREA) for i in (frame, face))
    gain = np.log((wanted + DARKEST) / (given + DARKEST))
    mask = fit_mask(jaw_mask(), Crop(SPEC, LIGHT_GRID), landmarks * LIGHT_GRID / SIZE)
    overall = np.median(gain[mask >= mask.max() / 2], axis=0)
    # Where the two differ by more than light does, as at an open mouth, they say nothing of the light.
    weight = mask / 255 * np.exp(-np.square((gain - overall) / LIGHT_SPREAD).mean(axis=-1) / 2)
    local, support = (
        cv2.GaussianBlur(part, (0, 0), LIGHT_BLUR) for part in (weight[..., None] * (gain - overall), weight)
    )
    smooth = np.exp(overall + local / (support[..., None] + 0.01)).astype(np.float32)
    return cv2.multiply(face, cv2.resize(smooth, (SIZE, SIZE)), dtype=cv2.CV_8U)
