"""Small media files, written as cameras and converters write them."""

import av
import numpy as np


def noise(count, height=48, width=64):
    return np.random.default_rng(0).integers(256, size=(count, height, width, 3), dtype=np.uint8)


def encode(path, images, codec="libx264", prepare=lambda stream: None, format="yuv420p", **conversion):
    with av.open(
        path, "w", container_options={"movflags": "faststart"} if path.suffix == ".mp4" else {}
    ) as out:
        stream = out.add_stream(codec, rate=25)
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.pix_fmt = format
        prepare(stream)
        for image in images:
            out.mux(
                stream.encode(
                    av.VideoFrame.from_ndarray(image, "rgba" if image.shape[2] == 4 else "rgb24").reformat(
                        format=format, **conversion
                    )
                )
            )
        out.mux(stream.encode())
    return path
