"""From keypoints to a flow for every pixel: each proposes a flow, and a network weighs the proposals."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniattack_data.networks.reenactment.blocks import Hourglass, Shrink, conv, unrounded
from uniattack_data.networks.reenactment.keypoints import bumps, coordinates, offsets_from, unpack


class Proposals(NamedTuple):
    flows: Tensor  # N x proposals x cells... x axes: where in the source each cell is to be taken from
    evidence: Tensor  # N x proposals x channels x cells...: a heat map, then the source under that flow


def sample(source: Tensor, flow: Tensor) -> Tensor:
    """One source, under each of many flows."""
    sources = source.float().expand(len(flow), *source.shape[1:])
    return functional.grid_sample(sources, flow, align_corners=False)


def propose(source: Tensor, rest: Tensor, points: Tensor, maps: Tensor | None = None) -> Proposals:
    """The background stays, and each keypoint carries its surroundings, through its linear map if any."""
    grid = coordinates(source.shape[2:], source.device)
    offsets = offsets_from(points, grid)
    heat = bumps(offsets) - bumps(offsets_from(rest, grid))
    if maps is not None:
        offsets = (offsets.flatten(2, -2) @ maps.mT).view_as(offsets)
    carried = offsets - offsets_from(rest, torch.zeros_like(grid))
    flows = torch.cat([grid.expand_as(carried[:, :1]), carried], dim=1)
    heat = torch.cat([torch.zeros_like(heat[:, :1]), heat], dim=1)
    moved = sample(source, flows.flatten(0, 1)).unflatten(0, flows.shape[:2])
    return Proposals(flows, torch.cat([heat[:, :, None], moved], dim=2))


def weighed(flows: Tensor, scores: Tensor) -> Tensor:
    return (flows * scores.float().softmax(dim=1)[..., None]).sum(dim=1)


class DenseMotion(nn.Module):
    """The 2D form. `extra` counts proposals that come from elsewhere than the keypoints."""

    def __init__(self, width: int, levels: int, points: int, extra: int = 0) -> None:
        super().__init__()
        proposals = 1 + points + extra
        self.hourglass = Hourglass(4 * proposals, width, levels)
        self.mask, self.occlusion = (conv(self.hourglass.outputs, outputs, 7) for outputs in (proposals, 1))
        self.down = Shrink(3)

    @staticmethod
    def propose(thumbnail: Tensor, source: Tensor, driving: Tensor) -> Proposals:
        (rest, rest_jacobians), (points, jacobians) = unpack(source), unpack(driving)
        with unrounded(thumbnail):
            return propose(thumbnail, rest, points, rest_jacobians @ jacobians.inverse())

    def forward(self, proposals: Proposals) -> tuple[Tensor, Tensor, Tensor]:
        """The flow, how far the source can be trusted under it, and the features that both came from."""
        features = self.hourglass(proposals.evidence.flatten(1, 2))
        return (
            weighed(proposals.flows, self.mask(features)),
            self.occlusion(features).float().sigmoid(),
            features,
        )
