"""Masks, warps and texture, on made-up faces: these need no model."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from meshes import onnx_segmenter
from scipy.spatial import Delaunay

from uniattack_data.core.errors import BuildError
from uniattack_data.core.records import MeshTrack, Track, Video
from uniattack_data.faces.align import ARCFACE, RECOGNISER_CROP, Crop, similarity, transform
from uniattack_data.faces.atlas import mesh_map
from uniattack_data.faces.mesh import BELOW_HAIR, OVAL, POINTS
from uniattack_data.faces.outline import GRID, WHOLE_FACE, Masks, packed_points
from uniattack_data.faces.segmenter import Segmenter
from uniattack_data.faces.texture import Texture, with_colour_of
from uniattack_data.stages.forge.renderers import PixelProbe
from uniattack_data.stages.forge.selection import as_judged, chosen_frames, key_frames

seeds = st.integers(0, 2**16)


def made_up_track(landmarks, cover=None, flaws=("",)):
    points = np.full((POINTS, 3), (56.0, 70.0, 0.0))
    for ring in (OVAL, BELOW_HAIR):
        angles = np.linspace(0, 2 * np.pi, len(ring), endpoint=False)
        points[ring, :2] = np.c_[56 + 42 * np.sin(angles), 70 - 52 * np.cos(angles)]
    cover = np.zeros((GRID.size,) * 2, bool) if cover is None else cover
    each = [packed_points(points), np.packbits(cover, axis=-1), np.zeros(4), landmarks]
    points, covers, boxes, landmarks = (np.stack([value] * len(flaws)) for value in each)
    return Track(boxes, landmarks, np.empty(0), MeshTrack(points, covers, np.array(flaws), None, None))


@settings(max_examples=25)
@given(seeds, st.floats(0.5, 3), st.floats(-3, 3), st.sampled_from([RECOGNISER_CROP, Crop(WHOLE_FACE, 200)]))
def test_no_mask_reaches_a_cover_at_any_size_or_roll(seed, scale, roll, crop):
    rng = np.random.default_rng(seed)
    turn = scale * np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]])
    landmarks = (ARCFACE - (56, 70)) @ turn + 200
    centre = rng.integers(45, 85, 2)
    cover = cv2.circle(np.zeros((GRID.size,) * 2, np.uint8), centre.tolist(), 12, (1,), -1) > 0
    region = Masks(made_up_track(landmarks, cover), rng).place(0, crop, (400, 400))[2]
    mask = region.placed(region.mask, np.zeros((400, 400), np.uint8))
    under = transform(np.argwhere(cover)[:, ::-1], similarity(GRID.place(ARCFACE), landmarks))
    x, y = np.rint(under).astype(int).T
    assert mask[y, x].mean() < 1 and mask.max() == 255


@settings(max_examples=15)
@given(seeds, st.sampled_from([64, 300]))
def test_a_warp_by_a_mesh_repeats_an_affine_map(seed, size):
    rng = np.random.default_rng(seed)
    points = (np.mgrid[:5, :5].reshape(2, -1).T + rng.uniform(-0.2, 0.2, (25, 2))) * size / 4
    matrix = np.c_[np.eye(2) + rng.uniform(-0.3, 0.3, (2, 2)), rng.uniform(-9, 9, 2)]
    places = mesh_map(points, transform(points, matrix), Delaunay(points).simplices, size)
    wanted, inner = (
        transform(np.mgrid[:size, :size][::-1].transpose(1, 2, 0), matrix),
        slice(size // 8, -size // 8),
    )
    assert np.abs(places - wanted)[inner, inner].max() < 0.1


@settings(max_examples=15)
@given(seeds, st.floats(0.3, 1.2), st.floats(0.3, 1.2))
def test_a_face_gets_the_footages_sharpness_and_none_of_its_own_colour(seed, footage_blur, face_blur):
    rng = np.random.default_rng(seed)
    footage, face = (
        np.dstack([cv2.GaussianBlur(rng.normal(128, 14, (64, 64)), (0, 0), blur)] * 3).astype(np.uint8)
        for blur in (footage_blur, face_blur)
    )
    matched = Texture(footage, np.full((64, 64), 255, np.uint8)).given_to(face, 1.0)
    was, now = (
        np.std(image - cv2.GaussianBlur(image.astype(float), (0, 0), 1)) for image in (footage, matched)
    )
    assert 0.8 < now / was < 1.35
    assert not np.ptp(with_colour_of(footage, face + np.uint8([9, 0, 3])), axis=-1).any()


@pytest.mark.parametrize("exposure", [1, 0.4, 0.15])
@pytest.mark.parametrize(("share", "verdict"), [(0.5, "verified"), (0.01, "unchanged")])
def test_the_same_edit_gets_the_same_verdict_at_any_exposure(exposure, share, verdict):
    face, other = np.random.default_rng(0).normal(110, 20, (2, 48, 48, 1)).repeat(3, axis=-1)
    source, edit = (np.rint(exposure * x).astype(np.uint8) for x in (face, face + share * (other - face)))
    probe = PixelProbe.of((slice(0, 48),) * 2, np.full((48, 48), 255, np.uint8), source, edit, source)
    assert probe.judge(edit).verdict == verdict


@given(st.lists(st.sampled_from(["", "", "turned", "covered"]), min_size=1, max_size=30), st.integers(1, 9))
def test_chosen_frames_are_usable_if_any_is(flaws, count):
    track = made_up_track(ARCFACE, flaws=flaws)
    frames = {*key_frames(track, 3), *chosen_frames(track, 3, count)}
    assert frames and ("" not in flaws or not any(flaws[frame] for frame in frames))


def test_a_filmed_mask_is_not_too_covered_to_be_an_attack(tmp_path):
    track = made_up_track(ARCFACE, flaws=("covered", "turned"))
    kinds = (("live", "live"), ("physical", "mask"))
    usable = [
        as_judged(track, Video("v", tmp_path, "s", *kind, "video", "v")).usable.tolist() for kind in kinds
    ]
    assert usable == [[], [0]]


@pytest.mark.parametrize("kind", ["xseg", "bisenet"])
def test_both_kinds_of_segmenter_are_read(kind, tmp_path):
    visible = Segmenter(onnx_segmenter(tmp_path / "a.onnx", kind, 0.5)).visible(
        np.zeros((64, 64, 3), np.uint8)
    )
    assert visible[:32].all() and not visible[32:].any()


def test_another_network_is_no_segmenter(tmp_path):
    with pytest.raises(BuildError, match="neither an XSeg nor a BiSeNet"):
        Segmenter(onnx_segmenter(tmp_path / "a.onnx", "other", 0.5))
