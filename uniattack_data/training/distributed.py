"""The processes that train together: this one alone, or those that `accelerate launch` started."""

import os
from datetime import timedelta
from typing import Any

import torch
from torch import nn

from uniattack_data.core.progress import console

LONGEST_WAIT = timedelta(hours=6)  # the others wait while the first scores


class DistributedContext:
    def __init__(self, device: str) -> None:
        self.device, self.rank, self.size = torch.device(device), 0, 1
        self._accelerator: Any = None
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

            handlers = [
                DistributedDataParallelKwargs(static_graph=True),
                InitProcessGroupKwargs(backend="gloo" if device == "cpu" else "nccl", timeout=LONGEST_WAIT),
            ]
            context = self._accelerator = Accelerator(
                cpu=device == "cpu", mixed_precision="no", kwargs_handlers=handlers
            )
            self.device, self.rank, self.size = context.device, context.process_index, context.num_processes
            console.quiet = not self.is_main

    @property
    def is_main(self) -> bool:
        """The first process scores and writes."""
        return self.rank == 0

    def synchronised(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the processes."""
        if self._accelerator is None:
            return network
        self._accelerator.free_memory()
        return self._accelerator.prepare(network)

    def broadcast[Value](self, value: Value | None) -> Value:
        values: list[Any] = [value]
        if self._accelerator is not None:
            from accelerate.utils import broadcast_object_list

            broadcast_object_list(values)
        return values[0]
