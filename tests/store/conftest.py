import pytest
from squares import square_build

from benchmarks.stand_ins.squares import square_faces


@pytest.fixture(scope="session")
def _squares(tmp_path_factory):
    with square_faces():
        return square_build(tmp_path_factory.mktemp("squares"))


@pytest.fixture
def small(_squares, tmp_path):
    """A finished build of nine square faces, which is this test's own."""
    with square_faces():
        build = _squares.copy(tmp_path)
        build.ingest()
        yield build
