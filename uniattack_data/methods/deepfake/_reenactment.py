"""What DaGAN, OneShotTH and SAFA share as methods. docs/reenactment.md gives the design."""

from pydantic import Field

from uniattack_data.methods.base import Clip, Editor, Generator
from uniattack_data.methods.deepfake._head_crop import SPEC

LICENCE = "CC BY-NC 4.0, as its code; the weights state none of their own"


class Reenactment(Generator, frozen=True):
    """Its `load` returns an `Animator`."""

    crop = SPEC

    margin: float = Field(
        0.3, ge=0.1, le=1, description="Room on each side of the face's box, as a share of it."
    )
    relight: bool = Field(True, description="Match the light of each frame.")

    def prepare(self, clip: Clip) -> Editor:
        from uniattack_data.methods.deepfake._puppet import puppet_editor

        return puppet_editor(clip, self.margin, self.relight)
