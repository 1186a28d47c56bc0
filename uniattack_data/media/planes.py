"""Between pictures and the colour planes of lossless samples, several times as fast as FFmpeg's scaler."""

import av
import cv2
import numpy as np

from uniattack_data.core.records import Array, Image

PLANAR = "gbrp"


def to_planes(image: Image) -> av.VideoFrame:
    frame = av.VideoFrame(image.shape[1], image.shape[0], PLANAR)
    cv2.split(image, _red_green_blue(frame))
    return frame


def from_planes(frame: av.VideoFrame) -> Image:
    return cv2.merge(_red_green_blue(frame))


def _red_green_blue(frame: av.VideoFrame) -> list[Array]:
    """Views of the frame's own memory."""
    green, blue, red = (
        np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
        for plane in frame.planes
    )
    return [red, green, blue]
