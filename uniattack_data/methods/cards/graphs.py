"""A card's ONNX graphs: what they are fed, and how their result becomes a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image
from uniattack_data.methods.cards.schema import Card, Picture
from uniattack_data.weights import WeightsError
from uniattack_data.weights.onnx_models import cpu_session, cuda_session, read_onnx

if TYPE_CHECKING:
    from uniattack_data.methods.cards.converted import ConvertedGraph

PORTRAIT = Picture.model_validate(
    {"input": "", "template": "arcface_112_v2", "size": 112, "mean": 0.5, "std": 0.5}
)
TYPES = {"tensor(float16)": np.float16, "tensor(double)": np.float64, "tensor(int64)": np.int64}
COLOUR_GRID = 16


class Graph:
    def __init__(self, path: Path, device: str = "cpu") -> None:
        self.path = path
        self._session = cpu_session(path) if device == "cpu" else cuda_session(path, device)
        self.provider: str = self._session.get_providers()[0]
        self.precision = "float32"
        self._converted: ConvertedGraph | None = None
        self.inputs = {put.name: TYPES.get(put.type, np.float32) for put in self._session.get_inputs()}

    def run(self, feed: Mapping[str, Array], output: str | None = None) -> Array:
        typed = self._typed(feed)
        if self._converted:
            return self._converted.run(typed)
        try:
            return self._session.run(output and [output], typed)[0]
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise self.misfit(" ".join(str(error).rpartition(" : ")[2].split())) from error

    def speed_up(self, feed: Mapping[str, Array], output: str | None, scale: float, device: str) -> None:
        """Go over to torch if that suits. From then on, inputs must have the shapes of `feed`."""
        from uniattack_data.methods.cards.converted import Trial, converted_graph

        trial = Trial(self._typed(feed), output, self.run(feed, output), scale)
        if converted := converted_graph(self.path, trial, device):
            self._converted, self.provider, self.precision = converted, "torch", converted.precision
            del self._session

    def rows(self, batch: Sequence[Array] | Array) -> Array:
        """For a graph of one input: its flattened result for each item, one at a time."""
        name = next(iter(self.inputs))
        return np.stack([self.run({name: item[None]}).ravel() for item in batch])

    def misfit(self, cause: str) -> WeightsError:
        return WeightsError(self.path, f"does not fit its card: {cause.rstrip('.')}.")

    def _typed(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        if feed.keys() != self.inputs.keys():
            raise self.misfit(f"it takes {', '.join(self.inputs)}, and is given {', '.join(feed)}")
        return {name: np.asarray(feed[name], kind, order="C") for name, kind in self.inputs.items()}


class CardGraphs:
    """Everything that a card loads. Only the model itself runs often enough to go to a GPU."""

    def __init__(self, card: Card, paths: Mapping[str, Path], device: str) -> None:
        self._card = card
        self.model = Graph(paths["model"], device)
        self._helpers = {role: Graph(path) for role, path in paths.items() if role != "model"}
        projects = card.identity and "project" in card.identity.steps
        self._projection = _last_weight(paths["model"]) if projects else np.empty((0, 0))

    def identity(self, portraits: Sequence[Image]) -> Array:
        """The donor's embedding, 1 x N, from crops cut as PORTRAIT says."""
        assert self._card.identity is not None
        vectors = self._helpers["recogniser"].rows([to_input(crop, PORTRAIT)[0] for crop in portraits])
        for step in self._card.identity.steps:
            if step == "mean":
                vectors = vectors.mean(axis=0, keepdims=True)
            elif step == "unit":
                vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
            elif step == "convert":
                vectors = self._helpers["converter"].rows(vectors)
            elif self._projection.shape[:-1] == vectors.shape[1:]:
                vectors = vectors @ self._projection
            else:
                raise self.model.misfit("its last weight is not a matrix that can project the identity")
        return vectors

    def speed_up(self, crop: Image, others: Mapping[str, Array], device: str) -> None:
        face, output = self._card.face, self._card.output
        feed = {face.input: to_input(crop, face), **others}
        self.model.speed_up(feed, output.name, max(output.std or face.std), device)

    def edit(self, crop: Image, others: Mapping[str, Array]) -> Array:
        """The model's picture for one crop, as float RGB in 0..1 at the crop's size."""
        face, output = self._card.face, self._card.output
        result = self.model.run({face.input: to_input(crop, face), **others}, output.name)
        if result.ndim != 4 or result.shape[1 if face.layout == "nchw" else 3] != 3:
            raise self.model.misfit(
                f"its result has the shape {result.shape}, which is no {face.layout} picture"
            )
        if not np.isfinite(result).all():
            raise self.model.misfit("its result is not a number")
        picture = result[0].transpose(1, 2, 0) if face.layout == "nchw" else result[0]
        picture = _in_order(picture * (output.std or face.std) + (output.mean or face.mean), face)
        return cv2.resize(picture.clip(0, 1).astype(np.float32), crop.shape[:2], interpolation=cv2.INTER_AREA)


def to_input(crop: Image, picture: Picture) -> Array:
    values = (_in_order(crop, picture) / 255 - picture.mean) / picture.std
    return (values.transpose(2, 0, 1) if picture.layout == "nchw" else values)[None]


def with_colours_of(crop: Image, picture: Array) -> Array:
    """Give a picture in 0..1 the crop's broad colours, and keep its own detail."""
    tint = cv2.resize(crop / np.float32(255) - picture, (COLOUR_GRID,) * 2, interpolation=cv2.INTER_AREA)
    return (picture + cv2.resize(tint, crop.shape[:2], interpolation=cv2.INTER_CUBIC)).clip(0, 1)


def _in_order(pixels: Array, picture: Picture) -> Array:
    return pixels[..., ::-1] if picture.channels == "bgr" else pixels


def _last_weight(path: Path) -> Array:
    from onnx import numpy_helper

    weights = read_onnx(path).graph.initializer
    return numpy_helper.to_array(weights[-1], str(path.parent)) if weights else np.empty(0)
