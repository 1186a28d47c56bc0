"""Edits one after another, such as a swap and then a restorer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, create_model

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import Array, Image
from uniattack_data.core.taxonomy import category_of
from uniattack_data.faces.align import transform
from uniattack_data.faces.outline import WIDEST, Masks
from uniattack_data.faces.window import WindowCrop
from uniattack_data.methods import CHAIN_SIGN
from uniattack_data.methods.base import Clip, Edit, Editor, Faces, Generator, Method

MOST_STEPS = 4  # a sample's file is named after them all


class Chain(Generator, frozen=True):
    """Its fields are its steps. Each edits the frames that the one before it has made."""

    @property
    def steps(self) -> dict[str, Edit]:
        return dict(self)

    @property
    def needs_donor(self) -> bool:
        return any(step.needs_donor for step in self.steps.values())

    @property
    def swaps_identity(self) -> bool:  # type: ignore[override]
        return any(step.swaps_identity for step in self.steps.values())

    @property
    def category(self) -> str:  # type: ignore[override]
        """That of the step that brings in the donor, or else of the first."""
        step = max(self.steps.values(), key=lambda step: step.needs_donor)
        return step.category or category_of(step.name)

    @property
    def program(self) -> str:
        return "".join(step.program for step in self.steps.values())

    def weights(self) -> dict[str, str]:
        return {
            f"{label}.{name}": value
            for label, step in self.steps.items()
            for name, value in step.weights().items()
        }

    def load(self, paths: Mapping[str, Path], device: str) -> dict[str, Any]:
        return {
            label: step.load(
                {f.role: paths[role] for f in step.files if (role := f"{label}.{f.role}") in paths}, device
            )
            for label, step in self.steps.items()
            if isinstance(step, Generator)
        }

    def prepare(self, clip: Clip) -> Editor:
        assert clip.owner is not None
        track = clip.owner.track
        window = WindowCrop.around(tracked := track.landmarks[track.tracked])
        editors = {}
        masks = {}
        for label, step in self.steps.items():
            own = replace(clip, crop=step.crop.sized_for(tracked), networks=clip.networks.get(label))
            editor = step.prepare(own)
            editors[label] = replace(editor, crop=editor.crop or own.crop)
            masks[label] = Masks(track, clip.rng, editor.mask, editor.outline)

        def apply(faces: Faces) -> list[Image]:
            images = faces.images
            landmarks = track.landmarks[list(faces.frames)]
            for label, editor in editors.items():
                images = _edited(editor, masks[label], images, landmarks, faces.frames)
            return list(map(window.align, images, landmarks, strict=True))

        return Editor(
            apply,
            crop=window,
            outline=WIDEST,
            precision=CHAIN_SIGN.join(editor.precision for editor in editors.values()),
            notes={label: dict(editor.notes) for label, editor in editors.items()},
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.steps,)


def _edited(
    editor: Editor, masks: Masks, images: Sequence[Image], landmarks: Array, frames: Sequence[int]
) -> list[Image]:
    crop = editor.crop
    assert crop is not None
    matrices = list(map(crop.matrix, landmarks))
    points = np.stack(list(map(transform, landmarks, matrices, strict=True)))
    crops = editor.apply(Faces(list(map(crop.cut, images, matrices, strict=True)), points, frames, images))
    results = []
    for image, frame, face in zip(images, frames, crops, strict=True):
        region = masks.place(frame, crop, image.shape)[2]
        (blended,) = region.blends(image, [face], editor.sharpness)
        results.append(region.placed(blended, image))
    return results


def _rebuild(steps: dict[str, Edit]) -> Chain:
    return chain_of(*map(type, steps.values()))(**steps)


@cache
def chain_of(*steps: type[Method]) -> type[Chain]:
    if len(steps) > MOST_STEPS:
        raise BuildError(f"A chain may have {MOST_STEPS} steps at most.")
    edits: dict[str, type[Edit]] = {}
    for number, step in enumerate(steps, 1):
        if not issubclass(step, Edit):
            raise BuildError(f"{step.name} cannot be chained: only methods of the deepfake family can.")
        if step.reads_the_source and edits:
            raise BuildError(f"{step.name} works from the source, so it can only be a chain's first step.")
        edits[f"step{number}"] = step
    fields: dict[str, Any] = {
        label: (step, Field(step(), description=f"Give --set {step.name}.KEY=VALUE."))
        for label, step in edits.items()
    }
    names = [step.name for step in steps]
    chain = create_model("Chain", __base__=Chain, __doc__=f"{', then '.join(names)}.", **fields)
    chain.name = CHAIN_SIGN.join(names)
    chain.version = sum(step.version for step in steps)
    chain.attempts = max(step.attempts for step in steps)
    chain.seconds_per_frame = sum(step.seconds_per_frame for step in steps)
    chain.mixes_identities = any(step.mixes_identities for step in edits.values())
    chain.files = tuple(
        replace(file, role=f"{label}.{file.role}", folder=file.folder or step.name)
        for label, step in edits.items()
        if issubclass(step, Generator)
        for file in step.files
    )
    return chain
