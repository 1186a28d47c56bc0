"""A track's file is an .npz as NumPy reads and writes them, and its mesh is never all in memory."""

import tracemalloc

import numpy as np
import pytest

from uniattack_data.core.frame_rows import FrameRows
from uniattack_data.core.records import MeshTrack, Track
from uniattack_data.store.track_files import read_track, write_track


def arrays_of(count):
    rng = np.random.default_rng(count)
    return {
        "boxes": rng.random((count, 4)),
        "landmarks": rng.random((count, 5, 2)),
        "portraits": rng.integers(256, size=(2, 112, 112, 3), dtype=np.uint8),
        "mesh_points": rng.random((count, 468, 3)).astype(np.float16),
        "mesh_covers": rng.integers(256, size=(count, 128, 16), dtype=np.uint8),
        "mesh_flaws": rng.choice(["", "covered"], count),
        "mesh_layout": rng.random((468, 2)),
        "mesh_triangles": rng.integers(468, size=(9, 3)),
    }


@pytest.mark.parametrize("count", [1, 7, 600])
def test_numpys_file_is_read_and_written_back_whole(tmp_path, count):
    arrays = arrays_of(count)
    np.savez_compressed(tmp_path / "theirs.npz", **arrays)
    track = read_track(tmp_path / "theirs.npz")
    assert np.array_equal(track.mesh.points[-1], arrays["mesh_points"][-1])
    with pytest.raises(IndexError):
        track.mesh.covers[count]
    write_track(tmp_path / "ours.npz", track)
    with np.load(tmp_path / "ours.npz") as ours:
        assert set(ours) == set(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(ours[name], array, strict=True)


def test_a_long_mesh_is_written_and_read_in_little_memory(tmp_path):
    count, row = 4000, np.ones((468, 3), np.float16)
    points, covers = (FrameRows(row for _ in range(count)) for _ in range(2))
    nothing = np.empty(0)
    tracemalloc.start()
    write_track(tmp_path / "long.npz", Track(*[nothing] * 3, MeshTrack(points, covers, *[nothing] * 3)))
    assert sum(len(row) for row in read_track(tmp_path / "long.npz").mesh.points) == 468 * count
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count * row.nbytes / 3
