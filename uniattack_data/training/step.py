"""One training step, in mixed precision. On a GPU it is recorded once and replayed, as a CUDA graph.

On the first batch, 16 bits and the graph are each compared with plain float32, and dropped if they differ.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from uniattack_data.core.devices import DTYPE_NAMES
from uniattack_data.core.process import seeded, without_warnings
from uniattack_data.detectors.base import Batch, Detector, Network
from uniattack_data.inference.precision import precision_for, say_plain
from uniattack_data.training.clues import with_clues
from uniattack_data.training.crops import augmented
from uniattack_data.training.distributed import DistributedContext
from uniattack_data.training.options import TrainOptions
from uniattack_data.training.samplers import clue_count

# Rounding moves a gradient by a few degrees. A broken kernel gives NaN, zeros or an unrelated direction.
LEAST_GRADIENT_COSINE = 0.5
MOST_LOSS_ERROR = 0.1
TRIAL_SCALE = 256.0  # keeps small gradients within float16's range


def resolve_precision(precision: str, device: torch.device) -> str:
    """`auto` is half precision wherever the hardware has it."""
    if precision != "auto":
        return precision
    fastest = precision_for(str(device), training=True)
    return next(name for name, dtype in DTYPE_NAMES.items() if dtype == fastest)


def prepared(pixels: Tensor, targets: Tensor, options: TrainOptions, clues: list[str]) -> Batch:
    """The batch that a network learns from: mirrored, shifted, and with the recipe's clues."""
    batch = augmented(pixels, targets, options.recipe == "paired")
    batch = with_clues(batch, clue_count(options.batch_size), clues) if clues else batch
    return replace(batch, families=batch.families[len(pixels) // 2 :].repeat(2))


class TrainStep:
    def __init__(
        self,
        network: Network,
        detector: Detector,
        options: TrainOptions,
        context: DistributedContext,
        clues: list[str],
    ) -> None:
        self._network, self._model, self._device = network, context.synchronised(network), context.device
        self._options, self._clues = options, clues
        self.precision = resolve_precision(options.precision, context.device)
        self._on_trial = options.precision == "auto" and self.precision != "fp32"
        self._optimiser = torch.optim.AdamW(
            network.parameter_groups(), detector.learning_rate, weight_decay=detector.weight_decay, fused=True
        )
        self._largest_gradient = detector.largest_gradient
        self._rates = [group["lr"] for group in self._optimiser.param_groups]
        self._scaler = torch.GradScaler(context.device.type, enabled=self.precision == "fp16")
        self._may_record = context.device.type == "cuda" and context.size == 1
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, pixels: Tensor, targets: Tensor, rate_share: float, seed: int) -> Tensor:
        """Learn from one batch, and return its loss. The seed makes a resumed run draw the same."""
        pixels, targets = pixels.to(self._device), targets.to(self._device)
        if self._on_trial or self._may_record:
            self._choose_path(pixels, targets, seed)
        with seeded(seed, str(self._device)):
            if self.graph is None:
                self._optimiser.zero_grad()
                self._loss = self._gradients(pixels, targets)
            else:
                self._pixels.copy_(pixels)
                self._targets.copy_(targets)
                self.graph.replay()
        if self._largest_gradient:
            self._scaler.unscale_(self._optimiser)
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), self._largest_gradient)
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_share
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return self._loss

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimiser": self._optimiser.state_dict(),
            "scaler": self._scaler.state_dict(),
            "precision": self.precision,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(state["optimiser"])
        if state.get("precision") in (self.precision, "fp32"):  # its trial is over
            self.precision, self._on_trial = state["precision"], False
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])

    def _batch_loss(self, model: nn.Module, pixels: Tensor, targets: Tensor, precision: str) -> Tensor:
        batch = prepared(pixels, targets, self._options, self._clues)
        dtype = getattr(torch, DTYPE_NAMES[precision])
        with torch.autocast(self._device.type, dtype, precision != "fp32", cache_enabled=False):
            output = model(*self._network.training_inputs(batch))
        return self._network.loss(output, batch)

    def _gradients(self, pixels: Tensor, targets: Tensor) -> Tensor:
        loss = self._batch_loss(self._model, pixels, targets, self.precision)
        self._scaler.scale(loss).backward()
        return loss.detach()

    def _choose_path(self, pixels: Tensor, targets: Tensor, seed: int) -> None:
        statistics = [buffer.clone() for buffer in self._network.buffers()]
        plain = self._trial(pixels, targets, seed, "fp32" if self._on_trial else self.precision)
        if self._on_trial and not self._trial(pixels, targets, seed, self.precision).agrees_with(plain):
            say_plain("Training", f"in {DTYPE_NAMES[self.precision]}")
            self.precision = "fp32"
        if self._may_record:
            self.graph = self._recorded(pixels, targets)
        if self.graph is not None and not self._replayed(self.graph, seed).agrees_with(plain):
            say_plain("Training", "from a CUDA graph")
            self.graph = None
        self._on_trial = self._may_record = False
        for buffer, before in zip(self._network.buffers(), statistics, strict=True):
            buffer.copy_(before)

    def _trial(self, pixels: Tensor, targets: Tensor, seed: int, precision: str) -> _Outcome:
        with seeded(seed, str(self._device)):
            loss = self._batch_loss(self._network, pixels, targets, precision)
        return _Outcome.of(loss, torch.autograd.grad(TRIAL_SCALE * loss, self._learning(), allow_unused=True))

    def _replayed(self, graph: torch.cuda.CUDAGraph, seed: int) -> _Outcome:
        with seeded(seed, str(self._device)):
            graph.replay()
        outcome = _Outcome.of(self._loss, [parameter.grad for parameter in self._learning()])
        # A scaler's first steps overflow by design, which leaves only the loss to compare.
        overflowed = self._scaler.is_enabled() and not outcome.gradient.isfinite().all()
        return outcome._replace(overflowed=overflowed)

    def _learning(self) -> list[nn.Parameter]:
        return [parameter for parameter in self._network.parameters() if parameter.requires_grad]

    def _recorded(self, pixels: Tensor, targets: Tensor) -> torch.cuda.CUDAGraph | None:
        """Small batches are bound by launching kernels, which a graph does all at once."""
        self._pixels, self._targets = pixels.clone(), targets.clone()
        stream = torch.cuda.Stream(self._device)
        stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(stream):
            self._gradients(pixels, targets)
            recordable = not self._waits_for_host(pixels, targets)
        torch.cuda.synchronize(self._device)
        self._optimiser.zero_grad()
        if not recordable:
            return None
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            self._loss = self._gradients(self._pixels, self._targets)
        return graph

    def _waits_for_host(self, pixels: Tensor, targets: Tensor) -> bool:
        """A network that reads values back, or uploads some, on every pass cannot be recorded."""
        with without_warnings():  # torch says, once, that this mode is a prototype
            torch.cuda.set_sync_debug_mode("error")
        try:
            self._gradients(pixels, targets)
        except RuntimeError:  # the same pass has just run without this mode
            return True
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return False


class _Outcome(NamedTuple):
    """What one batch gives, by one way of computing it."""

    loss: float
    gradient: Tensor
    overflowed: bool = False

    @classmethod
    def of(cls, loss: Tensor, gradients: Sequence[Tensor | None]) -> _Outcome:
        return cls(loss.item(), torch.cat([part.flatten() for part in gradients if part is not None]))

    def agrees_with(self, plain: _Outcome) -> bool:
        if not abs(self.loss - plain.loss) <= MOST_LOSS_ERROR * max(1, abs(plain.loss)):
            return False
        cosine = torch.cosine_similarity(self.gradient, plain.gradient, dim=0)
        return self.overflowed or not plain.gradient.any() or bool(cosine >= LEAST_GRADIENT_COSINE)
