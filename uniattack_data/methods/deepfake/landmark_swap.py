"""A face swap that needs no network. It is this package's own, and follows no paper."""

import numpy as np
from pydantic import Field

from uniattack_data.faces.outline import WHOLE_FACE
from uniattack_data.methods.base import Clip, Edit, Editor
from uniattack_data.methods.deepfake._donor_face import DonorFace
from uniattack_data.methods.deepfake._mesh_swap import MeshSwap
from uniattack_data.methods.deepfake._template_swap import TemplateSwap

SHARPNESS = (0.95, 1.3)  # of the footage's: real swaps are as often sharper than their frame as softer


class LandmarkSwap(Edit, frozen=True):
    """The donor's face, warped to the subject's pose and expression, in the footage's light and grain."""

    name = "landmark-swap"
    version = 6
    crop = WHOLE_FACE
    swaps_identity = True

    donor_frames: int = Field(32, ge=1, le=256, description="How many donor frames to choose from.")
    inertia: float = Field(0.5, ge=0, lt=1, description="Share of the last frame's face and light to keep.")
    switch_gain: float = Field(
        0.15, ge=0, lt=1, description="Without a mesh: how much better another donor frame must fit."
    )

    @property
    def needs_donor(self) -> bool:
        return True

    def prepare(self, clip: Clip) -> Editor:
        assert clip.donor is not None
        sharpness = float(np.exp(clip.rng.uniform(*np.log(SHARPNESS))))
        if clip.owner is None or clip.owner.track.mesh is None:
            faces = clip.donor.faces(clip.crop, self.donor_frames)
            return Editor(TemplateSwap(clip.crop, faces, self.inertia, self.switch_gain), sharpness=sharpness)
        donor = DonorFace.of(clip.donor, clip.crop, self.donor_frames)
        return Editor(
            MeshSwap(clip.owner, donor, clip.crop, self.inertia),
            sharpness=sharpness,
            notes={"donor_frames": [donor.frame], "donor_glasses": donor.glasses},
        )


METHOD = LandmarkSwap
