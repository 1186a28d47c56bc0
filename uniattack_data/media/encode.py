"""Writing samples and their masks."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from uniattack_data.core.records import DEFAULT_CRF, Array, Codec, Image
from uniattack_data.media.decode import Frame, is_still
from uniattack_data.media.images import png_bytes
from uniattack_data.media.planes import PLANAR, to_planes

# Written and read back two to three times faster than lossless x264 or FFV1, which every frame pays for.
LOSSLESS = ("magicyuv", PLANAR, {"pred": "gradient"})
# Both containers keep the source's time base. Matroska would round it to milliseconds.
SUFFIXES: dict[Codec, str] = {"lossless": ".mov", "h264": ".mp4"}
MASK_SUFFIX = ".mkv"
H264_PRESET = "veryfast"
INTER_FRAME_OFFSET, LARGEST_QUANTISER = 8, 51  # frames between key frames are quantised harder than the CRF
BT601 = 6  # AVCOL_SPC_SMPTE170M: also what readers that ignore the tag assume


def through_h264(image: Image, crf: int | None = None) -> Image:
    """What H.264 leaves of one picture, at a quantiser that stands in for the CRF's inter frames."""
    height, width = image.shape[:2]
    even = np.pad(image, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = even.shape[:2]
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = Fraction(1)
    encoder.thread_count = decoder.thread_count = 1
    quantiser = min((crf or DEFAULT_CRF) + INTER_FRAME_OFFSET, LARGEST_QUANTISER)
    encoder.options = {"qp": str(quantiser), "preset": H264_PRESET}
    frame = av.VideoFrame.from_ndarray(even).reformat(format="yuv420p", threads=1)
    packets = [*encoder.encode(frame), *encoder.encode(None), None]
    (decoded,) = (picture for packet in packets for picture in decoder.decode(packet))
    return decoded.to_ndarray(format="rgb24", threads=1)[:height, :width]


class Writer:
    """Encodes frames with the source's timing, or a PNG for a still. Grey frames are masks."""

    def __init__(self, path: Path, codec: Codec = "lossless", crf: int | None = None) -> None:
        self.path = path
        self._codec = codec
        self._h264_options = {"crf": str(crf or DEFAULT_CRF), "preset": H264_PRESET}
        self._container = None if is_still(path) else av.open(path, "w")
        self._stream: av.VideoStream | None = None
        self._reformatter = VideoReformatter()
        self._durations: dict[int, int] = {}
        self._first_pts = 0

    def write(self, pixels: Array, source: Frame, intra: bool = False) -> int:
        """Add a frame and return its timestamp in the written file."""
        if self._container is None:
            self.path.write_bytes(png_bytes(pixels))
            return 0
        if self._stream is None:
            self._stream = self._add_stream(pixels, source)
            self._first_pts = source.pts
        if pixels.ndim == 2:
            frame = av.VideoFrame.from_numpy_buffer(pixels, format="gray")
        elif self._stream.cctx.pix_fmt == PLANAR:
            frame = to_planes(pixels)
        else:
            frame = self._reformatter.reformat(
                av.VideoFrame.from_numpy_buffer(pixels, format="rgb24"),
                format=self._stream.cctx.pix_fmt,
                dst_colorspace=Colorspace.ITU601,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
        frame.pts = pts = source.pts - self._first_pts
        frame.time_base = source.time_base
        frame.pict_type = PictureType.I if intra else PictureType.NONE
        self._durations[pts] = source.duration
        self._mux(frame)
        return round(pts * source.time_base * source.time_base.denominator)

    def close(self) -> None:
        if self._container is not None:
            try:
                self._mux(None)
            finally:
                container = self._container
                self._container = None
                container.close()

    def _add_stream(self, pixels: Array, source: Frame) -> av.VideoStream:
        assert self._container is not None
        height, width = pixels.shape[:2]
        options: dict[str, str]
        if pixels.ndim == 2:
            encoder = "ffv1"
            layout = "gray"
            options = {}
        elif self._codec == "lossless":
            encoder, layout, options = LOSSLESS
        else:
            encoder = "libx264"
            options = self._h264_options
            layout = "yuv444p" if height % 2 or width % 2 else "yuv420p"  # 4:2:0 refuses odd sizes
        rate = (1 / (source.duration * source.time_base)).limit_denominator(1001)
        stream = self._container.add_stream(encoder, rate=rate, options=dict(options))
        assert isinstance(stream, av.VideoStream)
        stream.cctx.width = width
        stream.cctx.height = height
        stream.cctx.pix_fmt = layout
        stream.cctx.time_base = source.time_base
        stream.time_base = Fraction(1, source.time_base.denominator)
        if self._container.format.name in ("mov", "mp4"):
            self._container.container_options["video_track_timescale"] = str(source.time_base.denominator)
        # Lossy output depends on the number of threads, and the workers already fill the cores.
        stream.cctx.thread_count = 1
        if encoder == "libx264":
            stream.cctx.colorspace = BT601
            stream.cctx.color_range = ColorRange.MPEG
        return stream

    def _mux(self, frame: av.VideoFrame | None) -> None:
        if self._container is not None and self._stream is not None:
            for packet in self._stream.encode(frame):
                packet.duration = self._durations.pop(packet.pts or 0)
                self._container.mux(packet)
