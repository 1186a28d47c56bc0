"""A small network for the traces that a digital attack leaves in a face's finest detail.

A pretrained encoder has learned to overlook them. Compression wipes them out, so this network learns only
from attacks as they were stored, and from live faces through every camera: without traces it stays silent.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

FACE_SIDE, FACE_DROP = 0.68, 0.05  # in face boxes: the square that is all face, and how far down it sits
PATCH, LARGEST_FACE = 32, 128  # pixels
LAYERS = ((3, 32, 1), (32, 32, 2), (32, 64, 1), (64, 64, 2), (64, 64, 1))  # channels in and out, stride
COLOUR_GAIN = 3  # cameras record little fine detail in colour, so a generator's stands out there
PAIRS_A_STEP, OTHERS_A_STEP = 16, 24
STEPS_FOR_EACH_PAIR = 6  # at most
PEAK_RATE, WARM_UP, WEIGHT_DECAY = 1e-2, 0.1, 0.05
EASIEST, HARDEST = 0.1, 2.0  # a face is drawn in proportion to its recent loss, within these
FALSE_ALARM_WEIGHT = 4  # a face that is too smooth to tell should pass
GAIN = 4  # of the output, which lets so short a schedule reach large logits
CALIBRATION_FACES, FACES_AT_ONCE = 1024, 16
# In logits. Live faces spread so widely that a silent network adds no odds to the heads'. The most suspect
# hundredth of them start well under zero, since other people's faces reach higher than the training faces.
LIVE_SPREAD, SUSPECT_QUANTILE, SUSPECT_LOGIT = 20.0, 0.99, -16.0


def face_of(crops: Tensor, margin: float) -> Tensor:
    """The middle of each face, in the crop's own pixels."""
    side = crops.shape[1]
    box = side / (1 + 2 * margin)
    size = min(side, LARGEST_FACE, max(PATCH, round(FACE_SIDE * box)))
    left = (side - size) // 2
    top = min(left + round(FACE_DROP * box), side - size)
    return crops[:, top : top + size, left : left + size]


class TraceNetwork(nn.Module):
    """From faces of any size, N x S x S x 3 in 8 bits, to the log-odds of a digital attack."""

    scale: Tensor
    offset: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for before, after, stride in LAYERS:
            convolution = nn.Conv2d(before, after, 3, stride, bias=False)
            self.layers.extend([convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
        self.layers.append(nn.Conv2d(LAYERS[-1][1], 1, 1))
        self.register_buffer("scale", torch.tensor(float(GAIN)))
        self.register_buffer("offset", torch.tensor(0.0))

    def forward(self, faces: Tensor) -> Tensor:
        pixels = faces.permute(0, 3, 1, 2).float()
        # avg_pool2d gives the same bits, but is several times slower on so few channels.
        rows = pixels[:, :, :-2] + pixels[:, :, 1:-1] + pixels[:, :, 2:]
        detail = pixels[..., 1:-1, 1:-1] - (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
        detail = detail + COLOUR_GAIN * (detail - detail.mean(1, keepdim=True))
        # Edges would drown traces of a grey level or two.
        return self.layers(torch.asinh(detail / 2)).float().mean((1, 2, 3)) * self.scale - self.offset

    def fit(self, pairs: Tensor, live: Tensor, steps: int) -> None:
        """Train on patches, and then scale the logits by those of whole live faces.

        Args:
            pairs: N x 2 x S x S x 3: a live face and its attack.
            live: Live faces, with those that went through a camera.
            steps: The most to take.
        """
        steps, device = min(steps, STEPS_FOR_EACH_PAIR * len(pairs)), self.scale.device
        parameters = self.requires_grad_().parameters()
        optimiser = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)
        pair_losses, live_losses = torch.ones(len(pairs)), torch.ones(len(live))
        self.train()
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = PEAK_RATE * min(
                (step + 1) / (WARM_UP * steps), 1 - step / steps
            )
            paired = torch.multinomial(pair_losses + EASIEST, PAIRS_A_STEP, replacement=True)
            alone = torch.multinomial(live_losses + EASIEST, OTHERS_A_STEP, replacement=True)
            before, after = _patches(pairs, paired).unbind(1)
            patches = torch.cat([after, before, _patches(live[:, None], alone)[:, 0]])
            patches = patches.flip([axis for axis in (1, 2) if torch.rand(()) < 0.5])
            with torch.enable_grad():
                logits = self(patches.to(device))
                missed = functional.softplus(-logits[:PAIRS_A_STEP])
                flagged = functional.softplus(logits[PAIRS_A_STEP:])
                (missed.mean() + FALSE_ALARM_WEIGHT * flagged.mean()).backward()
            _remember(pair_losses, paired, missed + flagged[:PAIRS_A_STEP])
            _remember(live_losses, alone, flagged[PAIRS_A_STEP:])
            optimiser.step()
            optimiser.zero_grad()
            torch.clear_autocast_cache()  # it holds the weights of the step before
        self.requires_grad_(False).eval()
        logits = torch.cat(
            [self(faces.to(device)) for faces in live[:CALIBRATION_FACES].split(FACES_AT_ONCE)]
        )
        stretch = LIVE_SPREAD / (logits.std(correction=0) + 1e-3)
        self.scale, self.offset = (
            self.scale * stretch,
            logits.quantile(SUSPECT_QUANTILE) * stretch - SUSPECT_LOGIT,
        )


def _remember(losses: Tensor, rows: Tensor, latest: Tensor) -> None:
    losses[rows] = losses[rows].lerp(latest.detach().cpu().clamp(max=HARDEST), 0.3)


def _patches(faces: Tensor, rows: Tensor) -> Tensor:
    """From a random place of each of these rows. The faces of one row are cut alike."""
    corners = torch.randint(max(faces.shape[2] - PATCH, 0) + 1, (len(rows), 2)).tolist()
    return torch.stack(
        [
            faces[row, :, y : y + PATCH, x : x + PATCH]
            for row, (y, x) in zip(rows.tolist(), corners, strict=True)
        ]
    )
