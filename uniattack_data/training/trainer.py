"""Fitting a detector on train and choosing its epoch on dev. Test rows never come here."""

import io
import math
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from tensorboard.summary import Writer  # type: ignore[import-untyped]
from torch import Tensor

from uniattack_data.core.errors import BuildError
from uniattack_data.core.files import write_bytes
from uniattack_data.core.progress import console, progress
from uniattack_data.core.records import Array
from uniattack_data.detectors.base import Batch, Detector, Network
from uniattack_data.inference.precision import say_plain
from uniattack_data.inference.winograd import optimise_trainable
from uniattack_data.metrics import equal_error
from uniattack_data.training.crops import Crops
from uniattack_data.training.distributed import DistributedContext
from uniattack_data.training.options import TrainOptions
from uniattack_data.training.pairs import Pairs
from uniattack_data.training.samplers import SAMPLERS, clue_families
from uniattack_data.training.scorer import CROPS_AT_ONCE
from uniattack_data.training.scoring import clued_scores, score_batches, stored
from uniattack_data.training.step import TrainStep, prepared, resolve_precision

RESUME_NAME = "resume.pt"
MOST_STARTING_CROPS = 8192
MOST_FEATURE_ERROR = 0.25  # of 16 bits, as a share of the distance between two crops' features
SECONDS_BETWEEN_SAVES = 30
WORK_FOR_EACH_SAVE = 20  # a large model is saved less often, so that saving takes a twentieth of the time


@dataclass(frozen=True)
class Epoch:
    epoch: int
    train_loss: float
    dev_loss: float
    dev_eer: float
    clue_eer: float | None = None  # robust only: dev's live crops against themselves with clues


def best_of(history: list[Epoch]) -> Epoch:
    return min(history, key=lambda epoch: (epoch.dev_eer + (epoch.clue_eer or 0), epoch.dev_loss))


class Trainer:
    def __init__(
        self,
        network: Network,
        detector: Detector,
        options: TrainOptions,
        context: DistributedContext,
        out: Path,
        key: str,
    ) -> None:
        self.network, self.options, self.context, self.out = network, options, context, out
        if context.device.type == "cpu":
            optimise_trainable(network)
        self.precision = resolve_precision(options.precision, context.device)  # until its trial
        self._key = [key, context.size]
        self._detector = detector
        self._clues: list[str] = []
        self._history: list[Epoch] = []
        self._best: dict[str, Tensor] = {}
        self.dev_scores: Array | None = None  # of the best epoch, unless that came before an interruption
        self._done = 0  # steps
        self._loss = torch.zeros((), device=context.device)  # summed over the epoch so far
        self._save_at = time.monotonic() + SECONDS_BETWEEN_SAVES

    def fit(self, train: Crops, dev: Crops, title: str) -> list[Epoch]:
        """Leave the network at its best epoch on dev, and return them all."""
        self._clues = clue_families(self.options.recipe, train.rows)
        self.start(train, title)
        if not any(parameter.requires_grad for parameter in self.network.parameters()):
            return [self._judge(dev, 1, 0)]
        steps = math.ceil(len(train.rows) / (self.options.batch_size * self.context.size))
        step = TrainStep(self.network, self._detector, self.options, self.context, self._clues)
        self._resume(step)
        with progress(title, self.options.epochs * steps - self._done) as advance:
            while not self._finished():
                self._epoch(step, train, steps, advance)
                self.precision = step.precision
                number, loss = len(self._history) + 1, float(self._loss) / steps
                epoch = self.context.broadcast(
                    self._judge(dev, number, loss) if self.context.is_main else None
                )
                self._history.append(epoch)
                self._loss.zero_()
                if best_of(self._history) is epoch:
                    self._best = {name: value.clone() for name, value in self.network.state_dict().items()}
                if self.context.is_main:
                    self._log()
        self.network.load_state_dict(self._best)
        return self._history

    @torch.no_grad()
    def start(self, train: Crops, title: str) -> None:
        """Let the network fit itself. Every process does this alike, so that all begin the same."""
        options, device = self.options, self.context.device
        rng = np.random.default_rng([options.seed, 0, 1])  # unlike any epoch's
        wanted = min(self.network.starting_epochs * len(train.rows), MOST_STARTING_CROPS)
        if not (steps := math.ceil(wanted / options.batch_size)):
            return
        numbers = SAMPLERS[options.recipe](train.rows, steps, options.batch_size, rng)
        seeds = rng.integers(2**62, size=steps).tolist()
        self.network.eval()
        if self.precision == "bf16" and options.precision == "auto" and not self._starts_well(train):
            say_plain("Fitting", "in bfloat16")
            self.precision = "fp32"
        half = self.precision == "bf16"
        with progress(title, steps) as advance, torch.autocast(device.type, torch.bfloat16, half):

            def batches() -> Iterator[Batch]:
                for pixels, targets in self._batches(train, list(numbers), seeds):
                    with torch.autocast(device.type, enabled=False):
                        batch = prepared(pixels.to(device), targets.to(device), options, self._clues)
                    yield batch
                    advance(1)

            self.network.start_from(batches(), train.margin)

    def _starts_well(self, train: Crops) -> bool:
        """Whether the network sees two crops in bfloat16 as it does in float32."""
        [(pixels, _)] = train.batches([np.array([0, len(train.rows) - 1])])
        crops = pixels[..., :3].to(self.context.device)
        plain = self.network(crops).features
        with torch.autocast(crops.device.type, torch.bfloat16):
            rounded = self.network(crops).features
        return bool((rounded - plain).norm(dim=1).max() <= MOST_FEATURE_ERROR * torch.dist(*plain))

    def _batches(
        self, train: Crops, numbers: list[Array], seeds: list[int]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        if self.options.recipe == "paired":
            return Pairs(train, self.options.without).batches(numbers, seeds)
        return train.batches(numbers)

    def _finished(self) -> bool:
        done = len(self._history)
        return done == self.options.epochs or (
            done > 0 and done - best_of(self._history).epoch >= self.options.patience
        )

    def _epoch(self, step: TrainStep, train: Crops, steps: int, advance: Callable[[float], None]) -> None:
        options, context, epoch = self.options, self.context, len(self._history)
        rng = np.random.default_rng([options.seed, epoch])
        draw = SAMPLERS[options.recipe]
        numbers = draw(train.rows, steps * context.size, options.batch_size, rng)[
            context.rank :: context.size
        ]
        seeds = rng.integers(2**62, size=(context.size, steps))[context.rank].tolist()
        skipped = self._done - epoch * steps
        self.network.train()
        left, seeds = list(numbers[skipped:]), seeds[skipped:]
        for (pixels, targets), seed in zip(self._batches(train, left, seeds), seeds, strict=True):
            self._loss += step(pixels, targets, self._rate_share(options.epochs * steps), seed)
            self._done += 1
            if context.is_main and time.monotonic() >= self._save_at:
                self._save(step)
            advance(1)

    def _rate_share(self, steps: int) -> float:
        """The learning rate falls along a cosine, after the detector's warm-up."""
        rising = min(1, (self._done + 1) / max(1, self._detector.warm_up * steps))
        return rising * (1 + math.cos(math.pi * self._done / steps)) / 2

    def _judge(self, dev: Crops, number: int, train_loss: float) -> Epoch:
        labels, batch_size = dev.labels, self.options.batch_size
        scores, _ = score_batches(self.network, stored(dev, CROPS_AT_ONCE))
        losses = -np.log(np.where(labels, scores, 1 - scores) + 1e-12)
        loss = float(losses[labels == 0].mean() + losses[labels == 1].mean()) / 2
        clue_eer = None
        if self._clues:
            clued = clued_scores(self.network, dev, batch_size, self._clues)
            clue_eer, _ = equal_error(np.repeat([0, 1], len(clued)), np.r_[scores[labels == 0], clued])
        epoch = Epoch(number, train_loss, loss, equal_error(labels, scores)[0], clue_eer)
        if best_of([*self._history, epoch]) is epoch:
            self.dev_scores = scores
        return epoch

    def _log(self) -> None:
        """Write the whole history afresh, so that a repeated or resumed run leaves one curve."""
        folder = self.out / "tensorboard"
        for old in folder.glob("events.out.tfevents.*"):
            old.unlink()
        with closing(Writer(str(folder.resolve()))) as log:
            for epoch in self._history:
                for name, value in asdict(epoch).items():
                    if name != "epoch" and value is not None:
                        log.add_scalar(name, value, epoch.epoch)

    def _save(self, step: TrainStep) -> None:
        started = time.monotonic()
        state = {
            "key": self._key,
            "network": self.network.state_dict(),
            "step": step.state_dict(),
            "history": [asdict(epoch) for epoch in self._history],
            "best": self._best,
            "done": self._done,
            "loss": float(self._loss),
        }
        buffer = io.BytesIO()  # torch would word a full disk as an error of its own
        torch.save(state, buffer)
        write_bytes(self.out / RESUME_NAME, buffer.getvalue())
        now = time.monotonic()
        self._save_at = now + max(SECONDS_BETWEEN_SAVES, WORK_FOR_EACH_SAVE * (now - started))

    def _resume(self, step: TrainStep) -> None:
        if not (path := self.out / RESUME_NAME).exists():
            return
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            if state["key"] != self._key:
                return
        except (RuntimeError, pickle.UnpicklingError, EOFError, LookupError, ValueError, OSError) as error:
            raise BuildError(f"{path} is damaged: delete it to train from the start.") from error
        self.network.load_state_dict(state["network"])
        step.load_state_dict(state["step"])
        self._history = [Epoch(**epoch) for epoch in state["history"]]
        self._best, self._done = state["best"], state["done"]
        self._loss.fill_(state["loss"])
        console.print(f"Resuming in epoch {len(self._history) + 1}.")
