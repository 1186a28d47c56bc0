"""The user's own generator, run as a program on each video."""

import re
import shlex
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from uniattack_data.core.errors import BuildError
from uniattack_data.core.options import AnyCase
from uniattack_data.core.programs import run_program
from uniattack_data.core.progress import heartbeat
from uniattack_data.core.records import Image
from uniattack_data.core.taxonomy import EditCategory
from uniattack_data.faces.outline import WIDEST, Masks
from uniattack_data.faces.window import WindowCrop
from uniattack_data.media.decode import Frame, read_frames
from uniattack_data.media.encode import MASK_SUFFIX, SUFFIXES, Writer
from uniattack_data.media.images import write_png
from uniattack_data.methods.base import Clip, Edit, Editor, Faces, Footage

PLACEHOLDERS = ("input", "output", "original", "mask", "donor", "donor_video", "seed")
PLACEHOLDER = re.compile(r"\{([A-Za-z_-]+)\}")
SHELL_WORDS = ("|", "||", "&&", ";", "<", ">", ">>", "2>&1")


def _words(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command


class Command(Edit, frozen=True):
    """Your own program, run on each video. The face in its result is blended in and checked."""

    name = "command"
    reads_the_source = True

    command: Annotated[tuple[str, ...] | None, BeforeValidator(_words)] = Field(
        None, description="The program and its arguments, with {output}, and {input} or {original}."
    )
    attack: Annotated[EditCategory | None, AnyCase] = Field(
        None, description="Its category. By default face-swap if it takes a donor, and else attribute-edit."
    )
    timeout: float = Field(3600, gt=0, exclude=True, description="Seconds that one video may take.")
    folder: Path | None = Field(None, exclude=True, description="Where it runs. By default, where you are.")

    @property
    def needs_donor(self) -> bool:
        return bool(self._placeholders & {"donor", "donor_video"})

    @property
    def category(self) -> str:  # type: ignore[override]
        return self.attack or ("face-swap" if self.needs_donor else "attribute-edit")

    @property
    def swaps_identity(self) -> bool:  # type: ignore[override]
        return self.needs_donor and self.category == "face-swap"

    @property
    def program(self) -> str:
        return shlex.join(self.command or ())

    @property
    def _placeholders(self) -> set[str]:
        return {name for word in self.command or () for name in PLACEHOLDER.findall(word)}

    def weights(self) -> dict[str, str]:
        """It has none. This is where a command that could run on no video is refused."""
        if not self.command:
            raise BuildError("--method command needs --command 'PROGRAM {input} {output}'.")
        if strays := self._placeholders - set(PLACEHOLDERS):
            known = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
            raise BuildError(f"The command has {{{min(strays)}}}, which is none of {known}.")
        if "output" not in self._placeholders or not self._placeholders & {"input", "original"}:
            raise BuildError("The command must have {output}, and {input} or {original}.")
        if word := next((word for word in self.command if word in SHELL_WORDS), None):
            raise BuildError(f"The command has {word}, but no shell runs it: put that part in a script.")
        program = Path(self.command[0]).expanduser()
        if not shutil.which(program if program.name == self.command[0] else self._folder / program):
            raise BuildError(f"The command's program, {self.command[0]}, is not found or cannot be run.")
        return {}

    @property
    def _folder(self) -> Path:
        return (self.folder or Path()).expanduser().absolute()

    def __getstate__(self) -> dict[Any, Any]:
        """A worker may be in another folder."""
        here = self.model_copy(update={"folder": self._folder})
        return super(Command, here).__getstate__()

    def prepare(self, clip: Clip) -> Editor:
        assert clip.owner is not None and self.command is not None
        track = clip.owner.track
        crop = WindowCrop.around(track.landmarks[track.tracked])
        seed = int(clip.rng.integers(2**31))
        result = _Result(clip)
        try:
            values = {name: str(result.prepared(name)) for name in self._placeholders - {"seed"}}
            values["seed"] = str(seed)
            words = [PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self.command]
            last_lines = run_program(words, self._folder, self.timeout)
            frames = result.frames(last_lines)
        except BaseException:
            result.remove()
            raise

        def apply(faces: Faces) -> list[Image]:
            images = (next(f.image for f in frames if f.index == index) for index in faces.frames)
            return list(map(crop.align, images, track.landmarks[list(faces.frames)], strict=True))

        weakref.finalize(apply, result.remove)
        return Editor(apply, crop=crop, notes={"seed": seed})


class _Result:
    """The temporary folder in which a program finds its inputs and leaves its output."""

    def __init__(self, clip: Clip) -> None:
        assert clip.owner is not None
        self._clip = clip
        self._owner = clip.owner
        self._folder = Path(tempfile.mkdtemp(prefix="uad-command-"))
        self._output = self._file("output", self._owner)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def prepared(self, placeholder: str) -> Path:
        """Write the file that a placeholder stands for. Sources are copied, so no program can harm them."""
        footage = self._clip.donor if placeholder.startswith("donor") else self._owner
        assert footage is not None
        path = self._file(placeholder, footage)
        if placeholder == "original":
            path = path.with_suffix("" if footage.path.is_dir() else footage.path.suffix)
            (shutil.copytree if footage.path.is_dir() else shutil.copyfile)(footage.path, path)
        elif placeholder == "donor":
            first = next(read_frames(footage.path, [int(footage.track.tracked[0])]))
            write_png(path := path.with_suffix(".png"), first.image)
        elif placeholder != "output":
            with closing(Writer(path)) as writer:
                for frame in read_frames(footage.path):
                    writer.write(self._mask(frame) if placeholder == "mask" else frame.image, frame)
                    heartbeat()
        return path

    def frames(self, last_lines: str) -> Iterator[Frame]:
        """The program's frames, once they are seen to be those of the input one for one."""
        if not self._output.exists():
            raise BuildError(f"The command wrote nothing to {{output}}.{last_lines}")
        count = 0
        expected = len(self._owner.track.boxes)
        for frame in read_frames(self._output):
            count += 1
            heartbeat()
            if (size := frame.image.shape[1::-1]) != self._clip.frame_size:
                sizes = ("x".join(map(str, pair)) for pair in (size, self._clip.frame_size))
                raise BuildError("The command's output is {}, and its input was {}.".format(*sizes))
        if count != expected:
            raise BuildError(f"The command's output has {count} frames, and its input had {expected}.")
        return read_frames(self._output)

    def _file(self, name: str, footage: Footage) -> Path:
        video = MASK_SUFFIX if name == "mask" else SUFFIXES["lossless"]
        return self._folder / f"{name}{'.png' if footage.is_still else video}"

    def _mask(self, frame: Frame) -> Image:
        blank = np.zeros(frame.image.shape[:2], np.uint8)
        if self._owner.track.face(frame.index) is None:
            return blank
        region = Masks(self._owner.track, self._clip.rng, outline=WIDEST).place(
            frame.index, self._clip.crop, blank.shape
        )[2]
        return region.placed(region.mask, blank)


METHOD = Command
