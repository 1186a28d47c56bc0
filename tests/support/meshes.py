"""Forging a few frames in memory with the face mesh, with the donor that a test chooses."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import islice

import numpy as np
import pytest
from helpers import PACK, SHARED

from uniattack_data.faces import mediapipe
from uniattack_data.faces.align import transform
from uniattack_data.faces.mesh_pack import MeshWeights
from uniattack_data.faces.mesh_track import MeshModels, track_with_mesh
from uniattack_data.faces.packs import find_pack, load_models
from uniattack_data.faces.track import Follower, track_face
from uniattack_data.media.decode import Frame, read_frames
from uniattack_data.methods.base import Clip, Faces
from uniattack_data.stages.forge.edits import EditRenderer

MEDIAPIPE = SHARED / "models" / "mediapipe"
needs_mesh = pytest.mark.skipif(not MEDIAPIPE.exists(), reason="needs the footage and models in ../shared")


@cache
def mesh_models():
    return MeshModels(*MeshWeights().load({file.role: MEDIAPIPE / file.names[0] for file in mediapipe.FILES}))


@cache
def face_models():
    return load_models(find_pack(str(PACK)))


class Film:
    """Stands for a video of an owner or a donor."""

    def __init__(self, images, models=None, mesh=True):
        self.frames = [Frame(n, image, n, 1, Fraction(1, 25)) for n, image in enumerate(images)]
        if mesh:
            self.track = track_with_mesh(self.frames, Follower(face_models()), models or mesh_models())
        else:
            self.track = track_face(self.frames, face_models())

    def stream(self, crop, frames):
        frames = list(frames)
        points = self.track.landmarks[frames]
        crops = [crop.align(self.frames[n].image, own) for n, own in zip(frames, points, strict=True)]
        yield Faces(crops, np.stack([transform(own, crop.matrix(own)) for own in points]), frames)

    def faces(self, crop, limit):
        return next(self.stream(crop, self.track.tracked[:limit].tolist()))


def images_of(name, start=0, stop=1, step=1):
    return [frame.image for frame in islice(read_frames(SHARED / name), start, stop, step)]


@cache
def film(name, start=0, stop=1, step=1, mesh=True):
    return Film(images_of(name, start, stop, step), mesh=mesh)


@dataclass
class Forged:
    before: np.ndarray
    after: np.ndarray
    verdict: str

    @property
    def changed(self):
        return (self.before != self.after).any(axis=-1)


def forged(method, owner, donor=None, seed=0):
    track = owner.track
    crop = method.crop.sized_for(track.landmarks[track.tracked])
    clip = Clip((0, 0), crop, track.portraits, np.random.default_rng(seed), donor, owner=owner)
    renderer = EditRenderer(track, method, clip, set(), None)
    return [
        Forged(
            frame.image,
            made.image,
            renderer.flaw(frame.index)
            or renderer.judge(frame.index, made.image, None, made.evidence).verdict,
        )
        for frame, made in zip(owner.frames, renderer.render(owner.frames), strict=True)
    ]


def onnx_segmenter(path, kind, rows):
    """Has the inputs and outputs of its kind, and sees a face in this upper share of any picture."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    upper = (np.arange(64) < rows * 64)[:, None] * np.ones((64, 64), np.float32)
    if kind == "xseg":
        shape, answer = [1, 64, 64, 3], upper[None, ..., None]
    else:
        shape, answer = [1, 3, 64, 64], np.zeros((1, 19 if kind == "bisenet" else 5, 64, 64), np.float32)
        answer[0, 1], answer[0, -1] = upper, 1 - upper
    graph = helper.make_graph(
        [helper.make_node("Identity", ["answer"], ["output"])],
        kind,
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, answer.shape)],
        [numpy_helper.from_array(answer, "answer")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path
