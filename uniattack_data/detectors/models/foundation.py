"""A foundation model whose blocks feed linear heads. At most its LayerNorms and a low-rank part are tuned.

Changing so little keeps what the backbone knows, as in GenD (https://arxiv.org/abs/2508.06248) and Effort
(https://arxiv.org/abs/2411.15633). Reading the class token of the middle blocks, which still see texture,
follows RINE (https://arxiv.org/abs/2402.19091). The views, rings and fit of the heads are not theirs.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.core.records import FAMILIES
from uniattack_data.detectors.base import Batch, Detector, Network, Origin, Output
from uniattack_data.detectors.models._backbones import (
    ClipEncoder,
    TimmEncoder,
    clip_encoder,
    is_clip,
    tune_only,
)
from uniattack_data.detectors.models._frozen_blocks import frozen_blocks
from uniattack_data.detectors.models._traces import TraceNetwork, face_of

PROMPTS = {
    "live": (
        "a photo of a real face",
        "a photo of a person",
        "a webcam picture of a person",
        "a frame from a video of a person",
    ),
    "deepfake": (
        "a deepfake face",
        "a face swap",
        "an AI generated face",
        "a photoshopped face",
        "a deepfake video",
    ),
    "physical": (
        "a printed photo of a face",
        "a hand holding a photograph of a person",
        "a photo of a photo",
        "a face on a phone screen",
        "a photo of a screen showing a face",
        "a person on a monitor",
    ),
}
FACE, SCENE = 0, 1
HEADS = FAMILIES[1:]  # one for each family of attacks
VIEWS = [SCENE if family == "physical" else FACE for family in HEADS]
RINGS = [0.25, 0.43, 1.0]  # in the close view: eyes and nose, the seam of a swap, and what lies around
TEXT_SCALE = 100.0  # CLIP's
TEXT_LOGIT, SILENT_LOGIT = -1.0, -30.0  # on the mean live crop, of a head from text and of one that is unused
BOTH_VIEWS_EVERY = 4  # batches: then live crops are also seen in the view that their attack is not
SHRINKAGE = 0.004  # of the features' total variance, added to that of every direction
STEEPEST = 50.0  # logits between the mean live crop and the mean attack
EVEN_ODDS = 0.45  # of the way between those two: real attacks are less blatant than a build's
HEAD_RATE, BIAS_RATE = 1e-5, 0.02


class Foundation(Detector, frozen=True):
    version = 2
    scores_in_bfloat16 = True
    warm_up = 0.1
    largest_gradient = 1.0

    backbone: str = Field("timm/vit_base_patch16_clip_224.openai", description="A CLIP, or a timm model.")
    tune: bool = Field(False, description="After fitting the heads, also tune the normalisation layers.")
    rank: int = Field(
        0, ge=0, le=256, description="Above 0, tune them and an update of this rank to attention."
    )
    input_size: int = Field(144, ge=16, le=1024, description="The side that each view is resized to.")
    face_view: float = Field(0.9, gt=0.1, description="The side of the close view, in face boxes.")
    skipped_blocks: float = Field(
        1 / 6, ge=0, le=1, description="The share of first blocks that no head reads."
    )
    rings: bool = Field(True, description="Read each block's patches too, in rings around the face.")
    trace_steps: int = Field(
        2000, ge=0, description="The most that the trace network takes. 0 leaves it out."
    )
    fitting_epochs: int = Field(6, ge=1, description="Passes over the training rows that fit the heads.")
    pair_weight: float = Field(2, ge=0, description="The weight of ranking each attack above its live crop.")
    learning_rate: float = Field(3e-4, gt=0, le=1)
    weight_decay: float = Field(0, ge=0, le=1)

    def build(self, pretrained: bool) -> Network:
        layout = {"margin": 0.0, "rings": RINGS if self.rings else []}
        if not is_clip(self.backbone):
            return TwoViews(self, TimmEncoder(self.backbone, pretrained, self.input_size), layout)
        encoder, texts = clip_encoder(self.backbone, pretrained, self.input_size, PROMPTS)
        network = TwoViews(self, encoder, layout)
        for head, family in enumerate(HEADS):
            if family in texts:  # it stays so only if the training rows lack the family
                direction = TEXT_SCALE * (texts[family] - texts["live"])
                network.heads.data[head, -len(direction) :], network.biases.data[head] = direction, TEXT_LOGIT
        return network

    def rebuild(self, config: dict[str, Any]) -> Network:
        if "vision_config" not in config:
            return TwoViews(self, TimmEncoder(self.backbone, False, self.input_size), config)
        from uniattack_data.detectors.models._clip import empty_clip

        return TwoViews(self, ClipEncoder(empty_clip(config), config, self.input_size), config)


class TwoViews(Network):
    """One encoder looks at the face for digital attacks, and at the whole crop for physical ones."""

    centres: Tensor  # head x feature: the mean of the live crops in its view
    views: Tensor  # of each head
    resizers: Tensor  # view x input side x crop side: each cuts and resizes one axis

    def __init__(
        self, settings: Foundation, encoder: ClipEncoder | TimmEncoder, layout: dict[str, Any]
    ) -> None:
        super().__init__()
        self.settings, self.encoder = settings, encoder
        self.config = {"rings": [], "traces": False}  # as in the checkpoints of 0.3.0
        self.config |= encoder.config | layout
        self.starting_epochs = settings.fitting_epochs
        self.expect(self.config["mean"], self.config["std"], None)
        with torch.no_grad():
            parts = encoder.eval()(torch.zeros(1, 3, *[settings.input_size] * 2), self.config["rings"])
        self._first_block = round(settings.skipped_blocks * (len(parts) - 1))
        width = sum(part.shape[1] for part in parts[self._first_block :])
        self.traces = TraceNetwork().requires_grad_(False) if self.config["traces"] else None
        self.heads = nn.Parameter(torch.zeros(len(HEADS), width))
        self.biases = nn.Parameter(torch.full((len(HEADS),), SILENT_LOGIT))
        self.register_buffer("centres", torch.zeros(len(HEADS), width))
        self.register_buffer("views", torch.tensor(VIEWS), persistent=False)
        self.register_buffer("resizers", torch.empty(0), persistent=False)
        if settings.tune or settings.rank:
            tune_only(encoder, settings.rank)
        else:
            self.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Nothing is dropped, and batch statistics are kept."""
        return super().train(False)

    def start_from(self, batches: Iterable[Batch], margin: float) -> None:
        """Fit each head in closed form to the pairs of its family, and the trace network to digital ones."""
        self.config["margin"], self.resizers = margin, self.resizers.new_empty(0)
        seen = _Seen()
        with frozen_blocks(self.encoder):
            for number, batch in enumerate(batches):
                self._look_at(batch, seen, number % BOTH_VIEWS_EVERY == 0)
        with torch.autocast("cpu", enabled=False):
            for head, view in enumerate(VIEWS):
                live = torch.stack(seen.live[view])
                self.centres[head] = live.mean(0)
                # Self-blends teach a head to flag soft live faces, so they count only if nothing else does.
                if changes := seen.changes[head, False] or seen.changes[head, True]:
                    self.heads[head], self.biases[head] = discriminant(live, torch.stack(changes))
        # With no camera among its live faces, the trace network would flag whatever is not the studio's.
        if seen.met_camera and seen.face_pairs and self.settings.trace_steps:
            self.config["traces"], self.traces = True, TraceNetwork().to(self.heads.device)
            self.traces.fit(torch.stack(seen.face_pairs), torch.cat(seen.faces), self.settings.trace_steps)

    def _look_at(self, batch: Batch, seen: _Seen, in_both_views: bool) -> None:
        """The camera shows how live crops vary. It blurs what an attack changes, so those are skipped."""
        live, attacks = batch.crops.chunk(2)
        heads, origins = _heads_of(batch)[len(live) :], batch.origins[len(live) :]
        views, clean = self.views[heads], origins != Origin.CAMERA
        features = self._features(torch.cat([live, attacks[clean]]), torch.cat([views, views[clean]])).cpu()
        before, after = features[: len(live)].clone(), features[len(live) :]
        blends = (origins == Origin.SELF_BLEND)[clean].tolist()
        for head, blend, change in zip(
            heads[clean].tolist(), blends, after - before[clean.cpu()], strict=True
        ):
            seen.changes[head, blend].append(change)
        if in_both_views:
            before = torch.cat([before, self._features(live, 1 - views).cpu()])
        for view, row in zip([*views.tolist(), *(1 - views).tolist()], before, strict=False):
            seen.live[view].append(row)
        seen.met_camera |= not clean.all()
        faces = torch.stack([face_of(crops, self.config["margin"]) for crops in (live, attacks)], 1)
        seen.faces.append(faces[:, 0].cpu().clone())
        seen.face_pairs.extend(faces[clean & (origins != Origin.FRESH_SWAP) & (views == FACE)].cpu())

    def training_inputs(self, batch: Batch) -> tuple[Tensor, ...]:
        return batch.crops, _heads_of(batch)

    def forward(self, crops: Tensor, heads: Tensor | None = None) -> Output:
        """In training, each crop is judged only by the head that `heads` gives it."""
        if heads is not None:
            features = self._features(crops, self.views[heads])
            return Output(self._logits(features, heads), features)
        features_in = [self._features(crops, view) for view in (FACE, SCENE)]
        logits = [self._logits(features_in[view], head) for head, view in enumerate(VIEWS)]
        if self.traces:
            logits.append(self.traces(face_of(crops, self.config["margin"])))
        return Output(torch.stack(logits).logsumexp(0), torch.cat(features_in, 1))

    def loss(self, output: Output, batch: Batch) -> Tensor:
        """Cross-entropy, and a logistic loss on the gap between each attack and the live crop beside it."""
        half = len(batch.labels) // 2
        gaps = output.logits[half : 2 * half] - output.logits[:half]
        paired = batch.labels[half : 2 * half] > batch.labels[:half]
        ranking = (functional.softplus(-gaps) * paired).mean()
        return super().loss(output, batch) + self.settings.pair_weight * ranking

    def parameter_groups(self) -> list[dict[str, Any]]:
        tuned = [parameter for parameter in self.encoder.parameters() if parameter.requires_grad]
        return [
            {"params": tuned},
            {"params": [self.heads], "lr": HEAD_RATE},
            {"params": [self.biases], "lr": BIAS_RATE},
        ]

    def _logits(self, features: Tensor, head: Tensor | int) -> Tensor:
        return ((features - self.centres[head]) * self.heads[head]).sum(1) + self.biases[head]

    def _features(self, crops: Tensor, view: Tensor | int) -> Tensor:
        if self.resizers.shape[-1] != (side := crops.shape[1]):
            share = min(1.0, self.settings.face_view / (1 + 2 * self.config["margin"]))
            resizers = [_resizer(side, part, self.settings.input_size) for part in (share, 1.0)]
            self.resizers = torch.stack(resizers).to(crops.device)
        resizer = self.resizers[view].unsqueeze(-3)
        with torch.autocast(crops.device.type, enabled=False):
            images = resizer @ self.prepare(crops) @ resizer.mT
        *blocks, embedding = self.encoder(images, self.config["rings"])[self._first_block :]
        return torch.cat([*blocks, functional.normalize(embedding.float(), dim=-1)], 1)


@dataclass
class _Seen:
    """What a fit has seen so far, in main memory."""

    live: dict[int, list[Tensor]] = field(default_factory=lambda: defaultdict(list))  # features, by view
    # From a live crop's features to its attack's: by head, and by whether that is a self-blend.
    changes: dict[tuple[int, bool], list[Tensor]] = field(default_factory=lambda: defaultdict(list))
    faces: list[Tensor] = field(default_factory=list)  # batches of live ones
    face_pairs: list[Tensor] = field(default_factory=list)
    met_camera: bool = False


def discriminant(live: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
    """Fisher's linear discriminant with shrinkage, for attacks that move live features by `changes`.

    It looks along their mean, less whatever also varies among live crops: the person, light and camera.
    Each change counts by its direction alone, so that crude attacks do not drown out subtle ones.

    Returns:
        The weights and bias of the log-odds, for features less the live mean.
    """
    deviation = live.std(0, correction=0) + 1e-6
    scatter, changes = (live - live.mean(0)) / deviation / len(live) ** 0.5, changes / deviation
    lengths = changes.norm(dim=1)
    shares = functional.normalize(1 / (lengths + 0.1 * lengths.mean() + 1e-6), p=1, dim=0)
    change = shares @ changes
    # By Woodbury's identity, since there are far fewer crops than features.
    gram = scatter @ scatter.T + SHRINKAGE * len(change) * torch.eye(len(live))
    weights = change - scatter.T @ torch.linalg.solve(gram, scatter @ change)
    weights /= weights @ change + 1e-12
    steepness = (1 / (scatter @ weights).square().sum()).clamp(max=STEEPEST)
    return steepness * weights / deviation, -steepness * EVEN_ODDS


def _heads_of(batch: Batch) -> Tensor:
    return batch.families.long() - 1


def _resizer(side: int, share: float, size: int) -> Tensor:
    """The matrix that takes the middle `share` of `side` pixels to `size`. ONNX resizes alike this way."""
    border = round(side * (1 - share) / 2)
    middle = torch.eye(side)[None, None, border : side - border]
    return functional.interpolate(middle, (size, side), mode="bicubic", antialias=True)[0, 0]


DETECTOR = Foundation
