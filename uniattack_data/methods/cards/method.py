"""The one method that runs every model card."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, create_model

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import key_of, slug
from uniattack_data.core.records import Array, Image
from uniattack_data.methods.base import Clip, Editor, Faces, Generator
from uniattack_data.methods.cards.graphs import PORTRAIT, CardGraphs, to_input, with_colours_of
from uniattack_data.methods.cards.schema import Card, File, read_card
from uniattack_data.methods.deepfake.insightface import ARCFACE_FILE
from uniattack_data.weights.files import WeightFile
from uniattack_data.weights.onnx_models import external_files
from uniattack_data.weights.store import hash_of

SECONDS_A_PIXEL = 1.5e-5  # a guess for the estimate: a second for a face of 256 pixels


class CardMethod(Generator, frozen=True):
    version = 2
    card: ClassVar[Card]
    path: ClassVar[Path]

    blend: float = Field(1, gt=0, le=1, description="The result's share; the rest is the face as it was.")
    boost: int = Field(
        1, ge=1, le=4, description="Cut the face this many times larger, and edit it in interleaved parts."
    )

    @property
    def needs_donor(self) -> bool:
        return self.card.takes_a_donor

    def weights(self) -> dict[str, str]:
        own = (Path(file.path) for file in self.files if file.path and Path(file.path).is_file())
        beside = [hash_of(part) for path in own for part in external_files(path)]
        return {"card": self.card.key} | ({"external_data": key_of(beside)} if beside else {})

    def load(self, paths: Mapping[str, Path], device: str) -> CardGraphs:
        graphs = CardGraphs(self.card, paths, device)
        # A card that does not fit its model must stop the command, and not fail every sample.
        card = self.card
        feed = self._numbers()
        for picture in filter(None, (card.second_view, card.donor)):
            feed[picture.input] = to_input(_probe(picture.size), picture)
        if card.identity:
            feed[card.identity.input] = graphs.identity([_probe(PORTRAIT.size)])
        graphs.edit(face := _probe(card.face.size), feed)
        graphs.speed_up(face, feed, device)
        return graphs

    def prepare(self, clip: Clip) -> Editor:
        card = self.card
        graphs: CardGraphs = clip.networks
        feed = self._numbers()
        notes: dict[str, Any] = {"provider": graphs.model.provider}
        if clip.donor and card.donor:
            feed[card.donor.input] = to_input(clip.donor.faces(card.donor.crop(), 1).crops[0], card.donor)
        if clip.donor and card.identity:
            donor = clip.donor.faces(PORTRAIT.crop(), self.model_dump()["donor_frames"])
            feed[card.identity.input] = graphs.identity(donor.crops)
            notes["donor_frames"] = list(donor.frames)

        def apply(faces: Faces) -> list[Image]:
            views = self._second_views(clip, faces)
            return [
                self._edit(graphs, crop, feed | view) for crop, view in zip(faces.crops, views, strict=True)
            ]

        return Editor(apply, crop=card.face.crop(self.boost), precision=graphs.model.precision, notes=notes)

    def _edit(self, graphs: CardGraphs, crop: Image, feed: Mapping[str, Array]) -> Image:
        picture = np.empty(crop.shape, np.float32)
        for row, column in product(range(self.boost), repeat=2):
            part = np.s_[row :: self.boost, column :: self.boost]
            picture[part] = graphs.edit(crop[part], feed)
        if self.card.output.match_colour:
            picture = with_colours_of(crop, picture)
        return np.rint(self.blend * 255 * picture + (1 - self.blend) * crop).astype(np.uint8)

    def _numbers(self) -> dict[str, Array]:
        feed = {}
        for numbers in self.card.numbers:
            values = [getattr(self, value) if isinstance(value, str) else value for value in numbers.values]
            feed[numbers.input] = numbers.scale * np.reshape(values, np.shape(numbers.value))
        return feed

    def _second_views(self, clip: Clip, faces: Faces) -> Sequence[dict[str, Array]]:
        view = self.card.second_view
        if view is None or clip.owner is None:
            return [{}] * len(faces.crops)
        landmarks = clip.owner.track.landmarks[list(faces.frames)]
        return [
            {view.input: to_input(crop, view)}
            for crop in map(view.crop().align, faces.images, landmarks, strict=True)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.path, self.card.model_dump_json(), self.model_dump())


def card_method(path: Path) -> type[CardMethod]:
    """The method that a card describes. It is named after the card's file."""
    return _method_class(path.absolute(), read_card(path).model_dump_json())


def _rebuild(path: Path, card: str, settings: dict[str, Any]) -> CardMethod:
    return _method_class(path, card).model_validate(settings)


@cache
def _method_class(path: Path, content: str) -> type[CardMethod]:
    card = Card.model_validate_json(content)
    if taken := [name for name in card.settings if name in (*dir(CardMethod), *_RESERVED)]:
        raise BuildError(f"The model card {path} cannot have a setting named {taken[0]}.")
    fields: dict[str, Any] = {
        name: (float, Field(s.default, ge=s.min, le=s.max, validate_default=True, description=s.meaning))
        for name, s in card.settings.items()
    }
    if card.identity:
        meaning = "How many donor frames the identity is averaged over."
        fields["donor_frames"] = int, Field(4, ge=1, le=32, description=meaning)
    method = create_model("Card", __base__=CardMethod, __doc__=card.summary, **fields)
    method.name = slug(path.stem).lower()
    method.card = card
    method.path = path
    method.category = card.category or ("face-swap" if card.takes_a_donor else "attribute-edit")
    method.swaps_identity = card.takes_a_donor and method.category == "face-swap"
    method.seconds_per_frame = SECONDS_A_PIXEL * card.face.size**2
    method.files = _files(card, path)
    return method


_RESERVED = (*CardMethod.model_fields, *CardMethod.__class_vars__, "donor_frames")


def _files(card: Card, path: Path) -> tuple[WeightFile, ...]:
    def described(role: str, file: File) -> WeightFile:
        return WeightFile(
            role,
            (Path(file.file).name,),
            file.url or str(path),
            card.licence if role == "model" else "not stated",
            url=file.url,
            sha256=file.sha256,
            crc32_url=file.crc32_url,
            path=None if file.url else str(path.parent / Path(file.file).expanduser()),
            folder=file.url and f"cards/{key_of(file.url, file.sha256)[:8]}",  # two links may end in one name
        )

    files = [described("model", card.model)]
    if identity := card.identity:
        files.append(described("recogniser", identity.recogniser) if identity.recogniser else ARCFACE_FILE)
        if identity.converter:
            files.append(described("converter", identity.converter))
    return tuple(files)


def _probe(size: int) -> Image:
    from uniattack_data.inference.optimise import to_images
    from uniattack_data.inference.precision import probes

    return to_images(probes(1, size, "cpu"))[0]
