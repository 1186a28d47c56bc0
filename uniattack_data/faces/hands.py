"""Finding hands with MediaPipe's palm and hand models, following them through a clip, and drawing them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice, pairwise
from pathlib import Path

import cv2
import numpy as np

from uniattack_data.core.records import Array, Image, Mask
from uniattack_data.faces.align import transform
from uniattack_data.faces.atlas import pulled
from uniattack_data.faces.mediapipe import LiteModel

WRIST, MIDDLE_KNUCKLE = 0, 9
KNUCKLES = [5, 9, 13, 17]
PALM = [0, 1, 2, 5, 9, 13, 17]
FINGERS = [range(start, start + 4) for start in (1, 5, 9, 13, 17)]
# A hand on a face is hard to see, so weak palms are passed on, and the hand model decides.
LEAST_PALM = -1.2  # log-odds
MOST_PALMS = 3
LOOKS = ((1.0, 0.0), (0.65, 0.5), (0.8, -0.5))  # searches take turns: the share of the view, and its roll
LEAST_NEW, LEAST_FOLLOWED = 0.85, 0.5  # the hand model's belief
FINGER_WIDTH, WRIST_WIDTH = 0.34, 0.8  # of the palm's length, with a margin for the model's error
CARRIED_FRAMES = 12
MOST_ERROR, LEAST_MATCHED = 0.06, 0.8  # of the brightness, and of the mask: else the flow has lost the hand
# Each row of the palm model's output belongs to a cell: two to each of 24 x 24, then six to each of 12 x 12.
_ANCHORS = np.concatenate(
    [
        (np.mgrid[:n, :n][::-1].reshape(2, -1).T.repeat(each, axis=0) + 0.5) / n
        for n, each in ((24, 2), (12, 6))
    ]
)


@dataclass(frozen=True)
class Hand:
    joints: Array  # 21 x 3, in the picture's pixels

    @property
    def palm_length(self) -> float:
        """Measured in depth too, and across, since a hand may point at the camera."""
        along = np.linalg.norm(self.joints[MIDDLE_KNUCKLE] - self.joints[WRIST])
        return float(max(along, 1.3 * np.linalg.norm(self.joints[5] - self.joints[17])))

    def holds(self, point: Array) -> bool:
        return bool(np.linalg.norm(self.joints[PALM, :2].mean(axis=0) - point) < 0.35 * self.palm_length)

    def drawn(self, matrix: Array, size: int) -> Mask:
        """The fingers, palm and forearm. `matrix` leads from the picture to the mask."""
        mask = np.zeros((size, size), np.uint8)
        joints = transform(self.joints[:, :2], matrix)
        length = self.palm_length * np.hypot(*matrix[0, :2])
        elbow = joints[WRIST] + 2 * (joints[WRIST] - joints[KNUCKLES].mean(axis=0))
        bones = [(joints[a], joints[b], FINGER_WIDTH) for finger in FINGERS for a, b in pairwise(finger)]
        bones += [(joints[WRIST], joints[end], 1.4 * FINGER_WIDTH) for end in (2, *KNUCKLES)]
        for start, stop, width in [*bones, (joints[WRIST], elbow, WRIST_WIDTH)]:
            ends = np.rint([start, stop]).astype(int).tolist()
            cv2.line(mask, ends[0], ends[1], (255,), max(1, round(width * length)))
        return cv2.fillConvexPoly(
            mask, cv2.convexHull(np.rint(joints[[*PALM, 6, 10, 14, 18]]).astype(np.int32)), (255,)
        )


class HandModel:
    def __init__(self, palm: Path, hand: Path) -> None:
        self._palm = LiteModel(palm.read_bytes(), palm, 18 * len(_ANCHORS))
        self._hand = LiteModel(hand.read_bytes(), hand, 3 * 21)

    def in_clip(self, views: Sequence[Image], searched: Sequence[bool]) -> list[list[Hand]]:
        """The hands in each view. Those found in a `searched` view are followed both ways in time."""
        found: list[list[Hand]] = []
        looks = cycle(LOOKS)
        for view, search in zip(views, searched, strict=True):
            hands = self._followed(view, found[-1] if found else [], [])
            for look in islice(looks, search * (1 if found else len(LOOKS))):
                hands = self._searched(view, hands, *look)
            found.append(hands)
        for index in reversed(range(len(views) - 1)):
            found[index] = self._followed(views[index], found[index + 1], found[index])
        return found

    def _searched(self, view: Image, known: list[Hand], share: float, roll: float) -> list[Hand]:
        hands = list(known)
        (boxes, scores), back = self._palm(view, np.full(2, len(view) / 2), share * len(view), roll)
        scores = scores[:, 0]
        zoom = share * len(view) / self._palm.size
        centres = transform(boxes[:, :2] + _ANCHORS * self._palm.size, back)
        for _ in range(MOST_PALMS):
            best = int(scores.argmax())
            if scores[best] < LEAST_PALM:
                break
            side = zoom * float(boxes[best, 2:4].max())
            scores[np.linalg.norm(centres - centres[best], axis=1) <= abs(side) / 2] = -np.inf
            if side > 0 and not any(hand.holds(centres[best]) for hand in hands):
                up = _unit(
                    back[:, :2] @ (boxes[best, 8:10] - boxes[best, 4:6])
                )  # from the wrist to the middle knuckle
                _add(hands, self._fitted(view, centres[best] + up * side / 2, 2.6 * side, up, LEAST_NEW))
        return hands

    def _followed(self, view: Image, neighbours: list[Hand], known: list[Hand]) -> list[Hand]:
        hands = list(known)
        for hand in neighbours:
            joints = hand.joints[:, :2]
            if any(other.holds(joints[PALM].mean(axis=0)) for other in known):
                continue
            up = _unit(joints[KNUCKLES[:3]].mean(axis=0) - joints[WRIST])
            axes = np.array([(-up[1], up[0]), up])
            steady = joints[[0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]] @ axes.T
            low, high = steady.min(axis=0), steady.max(axis=0)
            centre = (low + high) / 2 @ axes + 0.1 * (high - low)[1] * up
            _add(hands, self._fitted(view, centre, 2 * float(max(high - low)), up, LEAST_FOLLOWED))
        return hands

    def _fitted(self, view: Image, centre: Array, side: float, up: Array, least: float) -> Hand | None:
        (joints, belief, *_), back = self._hand(view, centre, side, float(np.arctan2(up[0], -up[1])))
        if belief.item() < least:
            return None
        joints = joints.reshape(-1, 3)
        return Hand(np.c_[transform(joints[:, :2], back), joints[:, 2] * side / self._hand.size])


def carried(views: Sequence[Image], masks: Array) -> Array:
    """Each mask joined by its neighbours', moved as the picture moves: the model drops fingers and frames."""
    greys = [cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in views]
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    matcher.setFinestScale(1)
    grid = np.mgrid[: len(greys[0]), : len(greys[0])][::-1].transpose(1, 2, 0).astype(np.float32)
    joined = masks > 0
    for order in (range(len(views)), range(len(views))[::-1]):
        lives = (masks[order[0]] > 0) * np.uint8(CARRIED_FRAMES)
        for before, now in pairwise(order):
            if lives.any():
                places = grid + matcher.calc(greys[now], greys[before], None)  # type: ignore[call-overload]
                error = cv2.blur(cv2.absdiff(pulled(greys[before], places), greys[now]), (5, 5))
                lives = np.maximum(pulled(lives, places, cv2.INTER_NEAREST), 1) - 1
                matched = error < MOST_ERROR * greys[now].mean()
                lives *= matched & ((matched & (lives > 0)).sum() > LEAST_MATCHED * np.count_nonzero(lives))
            joined[now] |= lives > 0
            if masks[now].any():
                lives = np.maximum(np.minimum(lives, 2), (masks[now] > 0) * np.uint8(CARRIED_FRAMES))
    return joined


def _add(hands: list[Hand], hand: Hand | None) -> None:
    if hand and not any(other.holds(hand.joints[PALM, :2].mean(axis=0)) for other in hands):
        hands.append(hand)


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) + 1e-9)
