"""Quick builds of square faces, for tests of what is kept and what is deleted."""

import ctypes
import os
from contextlib import contextmanager

from helpers import Build, snapshot

from benchmarks.stand_ins.squares import Dim, Mix, film_square

PEOPLE = ("alice", "bob", "carol", "dave", "erin", "frank", "001", "002", "003")
CAPABILITIES_V3 = 0x20080522


def square_build(root):
    """Three people a split, each with one clip, forged by a method with a donor and one without."""
    build = Build(root)
    for seed, name in enumerate(PEOPLE):
        film_square(build.source / name / "clip.mov", seed)
    splits = "".join(f"{name},{('train', 'dev', 'test')[n // 3]}\n" for n, name in enumerate(PEOPLE))
    (build.source / "subjects.csv").write_text(f"subject,split\n{splits}")
    assert not build.ingest(faces="mtcnn", key_frames=2).failed
    assert not build.forge(Dim(), Mix()).failed
    build.protocols(crop_size=32)
    return build


def work(build):
    return snapshot(build.store.root / "samples", build.store.root / "tracks")


@contextmanager
def obeying_permissions():
    """Root may read and write anything, so it sets its powers aside for the block."""
    if os.geteuid():
        yield
        return
    libc, header, held = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(CAPABILITIES_V3, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, held) == 0
    assert libc.capset(header, (ctypes.c_uint32 * 6)(0, *held[1:3], 0, *held[4:])) == 0
    try:
        yield
    finally:
        libc.capset(header, held)
