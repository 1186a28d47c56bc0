"""A track with each frame's mesh, what covers the face, and whether the frame is usable.

A change in what this finds raises faces.track.VERSION.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from uniattack_data.core.frame_rows import FrameRows
from uniattack_data.core.records import Array, Face, Flaw, Image, MeshTrack, Track
from uniattack_data.faces.align import ARCFACE, Crop, CropSpec, composed, similarity
from uniattack_data.faces.atlas import filled, grown, mesh_map, pulled
from uniattack_data.faces.covers import CoverFinder
from uniattack_data.faces.hands import HandModel, carried
from uniattack_data.faces.mediapipe import sampled
from uniattack_data.faces.mesh import BROWS, EYES, LIPS, POINTS, Fit, MeshModel, moved, turn_of
from uniattack_data.faces.outline import GRID, from_grid, packed_points
from uniattack_data.faces.segmenter import Segmenter
from uniattack_data.faces.track import Follower, smooth
from uniattack_data.media.decode import Frame

SCENE = Crop(CropSpec(256, -84, -55, 280), 256)  # the face, with room for a hand on any side
SCENE_TO_GRID = GRID.matrix(SCENE.place(ARCFACE))
STRETCH = 200  # frames held at once; a face's usual look is learned anew from each stretch
SHORTEST_STRETCH = 60  # frames left over for the last
SEARCH_EVERY = 4  # frames between searches for hands, unless something covers the face
MESH_WINDOW_SECONDS, LARGEST_CORRECTION = 0.16, 0.006  # shorter and less than the track's: lips are quick
JITTER = 0.01  # of the box's width
CERTAIN, SURE, PRESENT = 13.0, 8.0, 0.0  # the mesh model's log-odds
LARGEST_TURN, LARGEST_ROLL = 36.0, 135.0  # degrees
MOST_COVERED, MOST_COVERED_IF_CERTAIN = 0.5, 0.35  # of the span of brows, eyes and lips
LEAST_DETAIL = 0.45  # of the stretch's median
COVER_MARGIN = 2.0  # pixels of the grid
_NO_POINTS = packed_points(np.full((POINTS, 3), np.nan))
_NO_COVER = np.zeros((GRID.size, GRID.size // 8), np.uint8)
_FINDING = np.dtype(
    [
        ("to_frame", float, (2, 3)),
        ("points", np.float32, _NO_POINTS.shape),
        ("cover", np.uint8, _NO_COVER.shape),
        ("flaw", "U11"),
    ]
)


@dataclass(frozen=True)
class MeshModels:
    mesh: MeshModel
    hands: HandModel
    segmenter: Segmenter | None = None


@dataclass(frozen=True)
class _Seen:
    """A frame's face as it was detected. Its scene, template and grid are placed by those landmarks."""

    index: int
    scene: Image
    to_template: Array
    width: float  # of the box
    points: Array  # in template units
    presence: float
    upside_down: bool
    segmented: Array | None  # where the segmenter saw no face, on the grid
    seconds: float


def track_with_mesh(frames: Iterable[Frame], follower: Follower, models: MeshModels) -> Track:
    """The video is decoded once: what is found is moved onto the smoothed landmarks afterwards."""
    found = FrameRows(_findings(_meshes(frames, follower, models), models))
    judged = [str(finding["flaw"]) for finding in found]
    track = follower.track()
    flaws = np.full(len(track.boxes), "", _FINDING["flaw"])
    flaws[track.tracked] = judged
    points = FrameRows(_each_frame(track, found, _settled_points, _NO_POINTS))
    covers = FrameRows(_each_frame(track, found, _settled_cover, _NO_COVER))
    return replace(track, mesh=MeshTrack(points, covers, flaws, models.mesh.layout, models.mesh.triangles))


def _each_frame(
    track: Track, found: FrameRows, settled: Callable[[Array, Array], Array], gap: Array
) -> Iterator[Array]:
    findings = iter(found)
    for face in map(track.face, range(len(track.boxes))):
        if face is None:
            yield gap
        else:
            finding = next(findings)
            yield settled(finding, composed(similarity(face.landmarks, ARCFACE), finding["to_frame"]))


def _settled_points(finding: Array, correction: Array) -> Array:
    return packed_points(moved(finding["points"], correction))


def _settled_cover(finding: Array, correction: Array) -> Array:
    if not finding["cover"].any():
        return _NO_COVER
    cover = np.unpackbits(finding["cover"], axis=-1) * np.uint8(255)
    return np.packbits(from_grid(cover, composed(GRID.matrix(ARCFACE), correction), GRID.size) > 127, axis=-1)


def _findings(meshes: Iterable[_Seen], models: MeshModels) -> Iterator[Array]:
    finder = CoverFinder(models.mesh.layout, models.mesh.triangles)
    for stretch in _stretches(meshes):
        steady = _steadied(stretch)
        hidden = _covers(stretch, steady, finder, models.hands)
        to_frames = [cv2.invertAffineTransform(seen.to_template) for seen in stretch]
        flaws = _flaws(stretch, steady, hidden)
        stretch.clear()  # or its scenes would be held while the next are gathered
        for finding in zip(to_frames, steady, np.packbits(hidden, axis=-1), flaws, strict=True):
            yield np.array(finding, _FINDING)


def _stretches(meshes: Iterable[_Seen]) -> Iterator[list[_Seen]]:
    held: list[_Seen] = []
    for seen in meshes:
        if len(held) == STRETCH:
            stretch, held = held[:-SHORTEST_STRETCH], held[-SHORTEST_STRETCH:]
            yield stretch
        held.append(seen)
    if held:
        yield held


def _meshes(frames: Iterable[Frame], follower: Follower, models: MeshModels) -> Iterator[_Seen]:
    last: _Seen | None = None
    for frame in frames:
        if (face := follower.face_in(frame)) is None:
            last = None
            continue
        to_template = similarity(face.landmarks, ARCFACE)
        before = _expected(last, to_template) if last and not last.upside_down else None
        fit, mistaken = _fitted(models.mesh, frame.image, face, before)
        roll = np.degrees(np.arctan2(to_template[1, 0], to_template[0, 0]))
        last = _Seen(
            frame.index,
            sampled(frame.image, SCENE.matrix(face.landmarks), SCENE.size),
            to_template,
            face.box[2] - face.box[0],
            moved(fit.points, to_template),
            fit.presence,
            mistaken or abs(roll) > LARGEST_ROLL,
            _segmented(models.segmenter, frame.image, face) if models.segmenter else None,
            float(frame.duration * frame.time_base),
        )
        yield last


def _expected(last: _Seen, to_template: Array) -> Array:
    """The last mesh in this frame. It stays put for a move so small that it may be the detector's jitter."""
    stayed, followed = (
        moved(last.points, cv2.invertAffineTransform(m)) for m in (last.to_template, to_template)
    )
    return stayed if np.abs(followed - stayed).mean() < JITTER * last.width else followed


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


def _steadied(stretch: list[_Seen]) -> Array:
    """Smoothed in the frame's own pixels, so that the five landmarks' jitter does not pass into the mesh."""
    indices = np.array([seen.index for seen in stretch])
    matrices = [cv2.invertAffineTransform(seen.to_template) for seen in stretch]
    rows = indices - indices[0]
    rows = np.r_[0, np.minimum(np.diff(rows), 2).cumsum()]  # one row stands for a gap of any length
    points, widths = np.full((rows[-1] + 1, POINTS * 3), np.nan), np.full(rows[-1] + 1, np.nan)
    points[rows] = [
        moved(seen.points, matrix).ravel() for seen, matrix in zip(stretch, matrices, strict=True)
    ]
    widths[rows] = [seen.width for seen in stretch]
    rate = len(stretch) / max(sum(seen.seconds for seen in stretch), 1e-3)
    points = smooth(points, widths, rate, MESH_WINDOW_SECONDS, LARGEST_CORRECTION)[rows]
    return np.stack(
        [moved(p.reshape(-1, 3), seen.to_template) for p, seen in zip(points, stretch, strict=True)]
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
