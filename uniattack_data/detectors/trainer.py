"""Fitting a detector on train and choosing its epoch on dev. Test rows never come here but to be scored."""

import copy
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.manifests import ManifestRow
from uniattack_data.media.images import read_image
from uniattack_data.metrics import equal_error
from uniattack_data.progress import progress
from uniattack_data.records import Array

LEARNING_RATE = 3e-4
WEIGHT_DECAY = 0.05
LARGEST_SHIFT = 0.06  # of the crop's side
SCORING_BATCH = 64


@dataclass(frozen=True)
class Epoch:
    epoch: int
    train_loss: float
    dev_loss: float
    dev_eer: float


def labels_of(rows: list[ManifestRow]) -> Array:
    return np.array([row.label for row in rows])


def fit(
    model: nn.Module,
    train: list[ManifestRow],
    dev: list[ManifestRow],
    *,
    epochs: int,
    batch_size: int,
    seed: int,
    device: str,
) -> tuple[Epoch, list[Epoch]]:
    """Leave `model` at the epoch with the lowest dev EER. Returns that epoch and all of them."""
    rng = np.random.default_rng(seed)
    steps = math.ceil(len(train) / batch_size)
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * steps)
    history: list[Epoch] = []
    best_state = {}
    with progress("Training", epochs * steps) as advance:
        for epoch in range(1, epochs + 1):
            model.train()
            batches = balanced_batches(train, steps, batch_size, rng)
            total = torch.zeros((), device=device)
            for rows, crops in zip(batches, _load(batches, device), strict=True):
                with _autocast(device):
                    logits = model(_augment(crops, rng))
                targets = torch.tensor(labels_of(rows), dtype=torch.float32, device=device)
                loss = functional.binary_cross_entropy_with_logits(logits.float(), targets)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                schedule.step()
                total += loss.detach()
                advance(1)
            history.append(Epoch(epoch, float(total) / steps, *_dev_result(model, dev, device)))
            if _best(history) is history[-1]:
                best_state = copy.deepcopy(model.state_dict())
    model.load_state_dict(best_state)
    return _best(history), history


def balanced_batches(
    rows: list[ManifestRow], steps: int, batch_size: int, rng: np.random.Generator
) -> list[list[ManifestRow]]:
    """Half of every batch is live. The smaller class is repeated, evenly."""
    half = batch_size // 2
    draws = []
    for label in (0, 1):
        members = np.flatnonzero(labels_of(rows) == label)
        rounds = [rng.permutation(members) for _ in range(math.ceil(steps * half / len(members)))]
        draws.append(np.concatenate(rounds)[: steps * half].reshape(steps, half))
    return [[rows[index] for index in batch] for batch in np.hstack(draws)]


@torch.no_grad()
def score(model: nn.Module, rows: list[ManifestRow], device: str) -> Array:
    """The probability of an attack for each row."""
    model.eval()
    batches = [rows[start : start + SCORING_BATCH] for start in range(0, len(rows), SCORING_BATCH)]
    logits = [model(crops) for crops in _load(batches, device)]
    return torch.cat(logits).double().sigmoid().cpu().numpy() if logits else np.empty(0)


def _best(history: list[Epoch]) -> Epoch:
    return min(history, key=lambda epoch: (epoch.dev_eer, epoch.dev_loss))


def _dev_result(model: nn.Module, dev: list[ManifestRow], device: str) -> tuple[float, float]:
    labels, scores = labels_of(dev), score(model, dev, device)
    losses = -np.log(np.where(labels, scores, 1 - scores) + 1e-12)
    return float(losses[labels == 0].mean() + losses[labels == 1].mean()) / 2, equal_error(labels, scores)[0]


def _load(batches: Iterable[list[ManifestRow]], device: str) -> Iterator[Tensor]:
    """Decode each batch while the one before is in use."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        ready = None
        for rows in [*batches, []]:
            loading = pool.map(read_image, [row.path for row in rows])
            if ready is not None:
                yield torch.from_numpy(np.stack(list(ready))).to(device)
            ready = loading


def _augment(crops: Tensor, rng: np.random.Generator) -> Tensor:
    """Mirror and shift by whole pixels. Resampling or recolouring would imitate the attacks."""
    count, size = crops.shape[:2]
    reach = round(LARGEST_SHIFT * size)
    rows, columns = np.clip(np.arange(size) + rng.integers(-reach, reach + 1, (2, count, 1)), 0, size - 1)
    columns = np.where(rng.random((count, 1)) < 0.5, columns[:, ::-1], columns)
    index = (np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :])
    return crops[tuple(torch.as_tensor(axis, device=crops.device) for axis in index)]


def _autocast(device: str) -> torch.autocast:
    on_gpu = device != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(torch.device(device).type, torch.bfloat16, enabled=on_gpu)
