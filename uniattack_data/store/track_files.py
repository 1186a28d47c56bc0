"""A track as an .npz file. The mesh's points and covers are streamed, since they are 5 KB a frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from numpy.lib import format as npy

from uniattack_data.core.frame_rows import FrameRows
from uniattack_data.core.records import Array, MeshTrack, Track


def read_track(path: Path) -> Track:
    with np.load(path) as arrays:
        mesh = None
        if "mesh_points" in arrays:
            points, covers = (FrameRows(_StoredRows(path, f"mesh_{name}")) for name in ("points", "covers"))
            rest = (arrays[f"mesh_{name}"] for name in ("flaws", "layout", "triangles"))
            mesh = MeshTrack(points, covers, *rest)
        return Track(arrays["boxes"], arrays["landmarks"], arrays["portraits"], mesh)


def write_track(path: Path, track: Track) -> None:
    arrays: dict[str, Array | FrameRows] = {
        "boxes": track.boxes,
        "landmarks": track.landmarks,
        "portraits": track.portraits,
    }
    if track.mesh:
        arrays |= {f"mesh_{name}": array for name, array in vars(track.mesh).items()}
    with ZipFile(path, "w", ZIP_DEFLATED if track.mesh else ZIP_STORED) as archive:  # covers are mostly empty
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(array, FrameRows):
                    header = npy.header_data_from_array_1_0(array[0]) | {
                        "shape": (len(array), *array[0].shape)
                    }
                    npy.write_array_header_1_0(member, header)
                    member.writelines(row.tobytes() for row in array)
                else:
                    npy.write_array(member, array, allow_pickle=False)


@dataclass(frozen=True)
class _StoredRows:
    """Not a generator, which after an error would pass for an empty array."""

    path: Path
    name: str

    def __iter__(self) -> Iterator[Array]:
        with ZipFile(self.path) as archive, archive.open(f"{self.name}.npy") as member:
            npy.read_magic(member)
            (count, *shape), _, dtype = npy.read_array_header_1_0(member)
            for _ in range(count):
                yield np.frombuffer(member.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
