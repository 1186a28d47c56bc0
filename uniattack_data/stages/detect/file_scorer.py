"""A checkpoint that scores whole files, through the crop that it was trained on."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from uniattack_data.core.devices import check_device_name
from uniattack_data.core.errors import BuildError
from uniattack_data.core.progress import progress
from uniattack_data.core.records import Array
from uniattack_data.detectors.metadata import read_metadata
from uniattack_data.faces.packs import find_pack, load_models
from uniattack_data.runners.local import run_jobs
from uniattack_data.stages.detect.cutting import ByFrame, FaceSearch, FileCut, crops_or_reason
from uniattack_data.stages.detect.distortions import Distortion
from uniattack_data.stages.detect.predict_options import ScoringOptions
from uniattack_data.stages.detect.run_folder import CHECKPOINT_NAME
from uniattack_data.store.dataset import Dataset
from uniattack_data.store.settings import FacePack

# Fewer files are done before a worker has started, which takes longer if it must load torch for MTCNN.
FEWEST_FOR_WORKERS, FEWEST_WITH_MTCNN = 4, 32


class FileScorer:
    """Loads the network and the face models only once they are needed.

    Args:
        checkpoint: A run's folder, or its checkpoint.
        options: Where the face models are, and where to work.
    """

    def __init__(self, checkpoint: Path, options: ScoringOptions) -> None:
        self.path = checkpoint / CHECKPOINT_NAME if checkpoint.is_dir() else checkpoint
        if not self.path.is_file():
            raise BuildError(f"There is no checkpoint at {self.path}: give the folder of a finished run.")
        self.metadata, self._options = read_metadata(self.path), options
        self.notes: list[str] = []
        check_device_name(options.device)

    @cached_property
    def score_crops(self) -> Callable[[Array], Array]:
        from uniattack_data.training.scorer import Scorer

        return Scorer(self.path, self._options.device)

    def cut_of(self, path: Path, distortions: tuple[Distortion, ...] = ()) -> FileCut:
        """The cut of a file whose faces must still be found."""
        crop = self.metadata.crop
        return FileCut(
            path, FaceSearch(self._pack, self.metadata.key_frames), crop.size, crop.margin, distortions
        )

    def score_files(self, cuts: Sequence[FileCut], title: str = "Scoring") -> list[ByFrame | str]:
        """For each cut, its scores or the reason why it has none."""
        if not cuts:
            return []
        with_mtcnn = any(isinstance(c.faces, FaceSearch) and c.faces.pack.detector is None for c in cuts)
        few = len(cuts) < (FEWEST_WITH_MTCNN if with_mtcnn else FEWEST_FOR_WORKERS)
        workers = self._options.workers or (1 if few else None)
        scored: dict[int, ByFrame | str] = {}
        jobs = run_jobs(_numbered_crops, enumerate(cuts), workers, lambda job, reason: reason)
        with closing(jobs), progress(title, len(cuts)) as advance:
            for (number, _), found in chain([] if workers == 1 else self._while_loading(jobs), jobs):
                scored[number] = found if isinstance(found, str) else self._scored(found)
                advance(1)
        return [scored[number] for number in range(len(cuts))]

    def _scored(self, crops: ByFrame) -> ByFrame:
        plain, *distorted = crops.values
        # Apart from the rest, so that a sweep does not change how the plain scores are rounded.
        scores = [self.score_crops(plain)]
        if distorted:
            scores.append(self.score_crops(np.concatenate(distorted)))
        return ByFrame(crops.frames, np.concatenate(scores).reshape(-1, len(plain)))

    def _while_loading[Result](self, results: Iterator[Result]) -> list[Result]:
        """Keep the workers busy for the seconds that torch takes to import."""
        early: list[Result] = []
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(lambda: self.score_crops)
            while not loading.done() and (result := next(results, None)) is not None:
                early.append(result)
        loading.result()
        return early

    @cached_property
    def _pack(self) -> FacePack:
        metadata = self.metadata
        pack = find_pack(self._options.faces) if self._options.faces else self._training_pack()
        load_models(pack)  # a missing model is no fault of any file
        if not (pack.key == metadata.pack.key if metadata.pack else pack.name == metadata.crop.faces):
            self.notes.append(
                f"Faces were found with other models than in training ({metadata.crop.faces}), "
                "which shifts scores."
            )
        return pack

    def _training_pack(self) -> FacePack:
        metadata, dataset = self.metadata, Dataset(self._options.dataset)
        packs = [metadata.pack] if metadata.pack else []
        if dataset.exists and (pinned := dataset.settings().faces).name == metadata.crop.faces:
            packs.append(pinned)
        for pack in packs:
            if all(Path(file.path).is_file() for file in (pack.detector, pack.recogniser) if file):
                return pack
        try:
            return find_pack(metadata.crop.faces)
        except BuildError as error:
            raise BuildError(
                f"The checkpoint needs the face pack '{metadata.crop.faces}': give --faces its folder."
            ) from error


def _numbered_crops(job: tuple[int, FileCut]) -> ByFrame | str:
    return crops_or_reason(job[1])
