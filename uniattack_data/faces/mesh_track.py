"""Adding to a track each frame's mesh, what covers the face, and whether the frame is usable.

A change in what this finds raises faces.track.VERSION.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from uniattack_data.core.records import Array, Face, Flaw, Image, MeshTrack, Track
from uniattack_data.faces.align import ARCFACE, Crop, CropSpec, similarity
from uniattack_data.faces.atlas import filled, grown, mesh_map, pulled
from uniattack_data.faces.covers import CoverFinder
from uniattack_data.faces.hands import HandModel, carried
from uniattack_data.faces.mediapipe import sampled
from uniattack_data.faces.mesh import BROWS, EYES, LIPS, POINTS, Fit, MeshModel, moved, turn_of
from uniattack_data.faces.outline import GRID, packed_points
from uniattack_data.faces.segmenter import Segmenter
from uniattack_data.faces.track import smooth
from uniattack_data.media.decode import Frame

SCENE = Crop(CropSpec(256, -84, -55, 280), 256)  # the face, with room for a hand on any side
SCENE_TO_GRID = GRID.matrix(SCENE.place(ARCFACE))
STRETCH = 200  # frames held at once; a face's usual look is learned anew from each stretch
SEARCH_EVERY = 4  # frames between searches for hands, unless something covers the face
MESH_WINDOW_SECONDS, LARGEST_CORRECTION = 0.16, 0.006  # shorter and less than the track's: lips are quick
CERTAIN, SURE, PRESENT = 13.0, 8.0, 0.0  # the mesh model's log-odds
LARGEST_TURN, LARGEST_ROLL = 36.0, 135.0  # degrees
MOST_COVERED, MOST_COVERED_IF_CERTAIN = 0.5, 0.35  # of the span of brows, eyes and lips
LEAST_DETAIL = 0.45  # of the stretch's median
COVER_MARGIN = 2.0  # pixels of the grid


@dataclass(frozen=True)
class MeshModels:
    mesh: MeshModel
    hands: HandModel
    segmenter: Segmenter | None = None


@dataclass(frozen=True)
class _Seen:
    index: int
    scene: Image
    points: Array  # in template units
    presence: float
    upside_down: bool
    segmented: Array | None  # where the segmenter saw no face, on the grid
    seconds: float


def track_mesh(frames: Iterable[Frame], track: Track, models: MeshModels) -> MeshTrack:
    """Go through the video a second time, now that its face is tracked."""
    count = len(track.boxes)
    finder = CoverFinder(models.mesh.layout, models.mesh.triangles)
    points = np.full((count, POINTS, 3), np.nan, np.float16)
    covers = np.zeros((count, GRID.size, GRID.size // 8), np.uint8)
    flaws = np.full(count, "", "U11")
    seen = iter(_meshes(frames, track, models))
    for indices in np.array_split(track.tracked, -(-len(track.tracked) // STRETCH)):
        stretch = list(islice(seen, len(indices)))
        steady = _steadied(stretch, track)
        hidden = _covers(stretch, steady, finder, models.hands)
        points[indices] = packed_points(steady)
        covers[indices] = np.packbits(hidden, axis=-1)
        flaws[indices] = _flaws(stretch, steady, hidden)
    return MeshTrack(points, covers, flaws, models.mesh.layout, models.mesh.triangles)


def _meshes(frames: Iterable[Frame], track: Track, models: MeshModels) -> Iterable[_Seen]:
    last: _Seen | None = None
    for frame in frames:
        if (face := track.face(frame.index)) is None:
            last = None
            continue
        to_template = similarity(face.landmarks, ARCFACE)
        before = (
            moved(last.points, cv2.invertAffineTransform(to_template))
            if last and not last.upside_down
            else None
        )
        fit, mistaken = _fitted(models.mesh, frame.image, face, before)
        roll = np.degrees(np.arctan2(to_template[1, 0], to_template[0, 0]))
        last = _Seen(
            frame.index,
            sampled(frame.image, SCENE.matrix(face.landmarks), SCENE.size),
            moved(fit.points, to_template),
            fit.presence,
            mistaken or abs(roll) > LARGEST_ROLL,
            _segmented(models.segmenter, frame.image, face) if models.segmenter else None,
            float(frame.duration * frame.time_base),
        )
        yield last


def _fitted(model: MeshModel, image: Image, face: Face, before: Array | None) -> tuple[Fit, bool]:
    """Also says whether the detector took an upside-down face for an upright one."""
    if before is not None:
        followed = model.near(image, before)
        if followed.presence >= SURE:
            return followed, False
        if followed.presence >= PRESENT:
            return max(followed, model.from_box(image, face), key=lambda fit: fit.presence), False
    fit, turned = model.from_box(image, face), model.from_box(image, face, half_turns=1)
    opposed = (turned.points[152] - turned.points[10])[:2] @ (face.landmarks[3] - face.landmarks[0]) < 0
    return fit, bool(opposed and turned.presence > max(fit.presence, PRESENT))


def _segmented(segmenter: Segmenter, image: Image, face: Face) -> Array:
    crop = segmenter.crop
    visible = segmenter.visible(sampled(image, crop.matrix(face.landmarks), crop.size))
    return GRID.cut(~visible * np.uint8(255), GRID.matrix(crop.place(ARCFACE))) > 127


def _steadied(stretch: list[_Seen], track: Track) -> Array:
    """Smoothed in the frame's own pixels, so that the five landmarks' jitter does not pass into the mesh."""
    indices = np.array([seen.index for seen in stretch])
    matrices = [similarity(ARCFACE, landmarks) for landmarks in track.landmarks[indices]]
    rows = indices - indices[0]
    rows = np.r_[0, np.minimum(np.diff(rows), 2).cumsum()]  # one row stands for a gap of any length
    points, widths = np.full((rows[-1] + 1, POINTS * 3), np.nan), np.full(rows[-1] + 1, np.nan)
    points[rows] = [
        moved(seen.points, matrix).ravel() for seen, matrix in zip(stretch, matrices, strict=True)
    ]
    widths[rows] = track.boxes[indices, 2] - track.boxes[indices, 0]
    rate = len(stretch) / max(sum(seen.seconds for seen in stretch), 1e-3)
    points = smooth(points, widths, rate, MESH_WINDOW_SECONDS, LARGEST_CORRECTION)[rows]
    return np.stack(
        [moved(p.reshape(-1, 3), cv2.invertAffineTransform(m)) for p, m in zip(points, matrices, strict=True)]
    )


def _covers(stretch: list[_Seen], meshes: Array, finder: CoverFinder, model: HandModel) -> Array:
    """On the grid. Hands are sought wherever the pictures show something, and else now and then."""
    atlas = finder.atlas
    scenes = [seen.scene for seen in stretch]
    faces = [
        atlas.unfold(scene, SCENE.place(mesh[:, :2])) for scene, mesh in zip(scenes, meshes, strict=True)
    ]
    found = finder(faces, [np.zeros((atlas.size, atlas.size), bool)] * len(faces))
    usual = np.logical_and.reduce(found)
    searched = [
        n % SEARCH_EVERY == 0 or bool((cover & ~grown(usual, 3)).any()) for n, cover in enumerate(found)
    ]
    covers = np.zeros((len(stretch), GRID.size, GRID.size), np.uint8)
    for cover, hands, seen in zip(covers, model.in_clip(scenes, searched), stretch, strict=True):
        for hand in hands:
            drawn = hand.drawn(SCENE_TO_GRID, GRID.size)
            # The hand model can take a face for a hand. A face that the mesh is certain of is not under one.
            if seen.presence < CERTAIN or _covered_share(seen.points, drawn > 0) < MOST_COVERED_IF_CERTAIN:
                cover |= drawn
    on_grid = [moved(mesh, GRID.matrix(ARCFACE)) for mesh in meshes]
    hidden = covers > 0
    if hidden.any():
        hidden = carried([GRID.cut(scene, SCENE_TO_GRID) for scene in scenes], covers)
        found = finder(
            faces, [atlas.unfold(c * np.uint8(255), m) > 127 for c, m in zip(hidden, on_grid, strict=True)]
        )
    for cover, unfolded, mesh, seen in zip(hidden, found, on_grid, stretch, strict=True):
        if unfolded.any():
            cover |= (
                pulled(unfolded * np.uint8(255), mesh_map(mesh, atlas.points, atlas.triangles, GRID.size))
                > 127
            )
        cover |= grown(cover, COVER_MARGIN)
        if seen.segmented is not None:
            cover |= seen.segmented
    # What covers a place just before and just after covers it now, which keeps the mask from flickering.
    hidden[1:-1] |= hidden[:-2] & hidden[2:]
    return hidden


def _flaws(stretch: list[_Seen], meshes: Array, covers: Array) -> list[Flaw | str]:
    shares = []
    details = []
    for seen, mesh, cover in zip(stretch, meshes, covers, strict=True):
        shares.append(_covered_share(mesh, cover))
        details.append(_detail(GRID.cut(seen.scene, SCENE_TO_GRID), _span(mesh) & ~cover))
    usual = float(np.median(details))
    flaws = []
    for seen, mesh, share, detail in zip(stretch, meshes, shares, details, strict=True):
        checks: dict[Flaw, bool] = {
            "upside_down": seen.upside_down,
            "turned": turn_of(mesh) > LARGEST_TURN,
            "covered": share > MOST_COVERED,
            "smeared": seen.presence < PRESENT or detail < LEAST_DETAIL * usual,
        }
        flaws.append(next((flaw for flaw, failed in checks.items() if failed), ""))
    return flaws


def _span(mesh: Array) -> Array:
    features = GRID.place(mesh[np.concatenate([*BROWS, *EYES, LIPS]), :2])
    return filled([cv2.convexHull(features.astype(np.float32))[:, 0]], GRID.size) > 127


def _covered_share(mesh: Array, cover: Array) -> float:
    span = _span(mesh)
    return float((cover & span).sum() / max(1, span.sum()))


def _detail(face: Image, where: Array) -> float:
    """Fine contrast over all contrast, which exposure does not change."""
    grey = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY).astype(np.float32)
    if not where.any():
        return 0.0
    return float((grey - cv2.GaussianBlur(grey, (0, 0), 1.5))[where].std() / (grey[where].std() + 1e-3))
