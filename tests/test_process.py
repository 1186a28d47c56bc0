import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor, wait

import PIL.Image
import pytest
from helpers import ROOT

from uniattack_data.core.process import without_warnings
from uniattack_data.media import stills


def test_importing_and_calling_the_library_leaves_the_process_as_it_was(ingested):
    script = ROOT / "tests" / "support" / "callers_process.py"
    result = subprocess.run([sys.executable, script], cwd=ingested.root, capture_output=True, text=True)
    assert result.stdout == "done\n", result.stdout + result.stderr


def test_reading_stills_on_threads_leaves_the_warning_filters_as_they_were(tmp_path, monkeypatch):
    PIL.Image.new("RGB", (8, 8)).save(path := tmp_path / "still.png")
    inside, may_leave = ([threading.Event(), threading.Event()] for _ in range(2))
    turns, open_picture = iter(zip(inside, may_leave, strict=True)), stills.open_picture

    def held(stream):
        entered, leave = next(turns)
        entered.set()
        leave.wait()
        warnings.warn("Corrupt EXIF data.", stacklevel=1)
        return open_picture(stream)

    monkeypatch.setattr(stills, "open_picture", held)
    warnings.simplefilter("error")
    before = list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        reads = []
        for entered in inside:
            reads.append(pool.submit(stills.read_still, path))
            entered.wait()
        for read, leave in zip(reads, may_leave, strict=True):  # the first in is the first out
            leave.set()
            wait([read])
    assert warnings.filters == before
    assert [read.result()[0].shape for read in reads] == [(8, 8, 3)] * 2


def test_only_the_named_modules_warnings_are_hidden():
    with pytest.warns(UserWarning) as shown, without_warnings("onnx2torch"):
        for module in ("onnx2torch.converter", "torch"):
            warnings.warn_explicit(module, UserWarning, "file.py", 1, module)
    assert [str(warning.message) for warning in shown] == ["torch"]
