import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import pixels, write_video
from hypothesis import given, settings
from hypothesis import strategies as st
from media_files import encode, noise
from PIL import Image

from uniattack_data import BuildError
from uniattack_data.media.decode import read_at, read_frames
from uniattack_data.media.images import write_png
from uniattack_data.media.overlap import ahead, behind, spare_core

COLOUR = (200, 60, 40)


@settings(max_examples=25)
@given(
    st.integers(17, 90),
    st.integers(17, 90),
    st.lists(st.integers(500, 4000), min_size=1, max_size=9),
    st.sampled_from([Fraction(1, 30000), Fraction(1, 90000), Fraction(1001, 24000000)]),
    st.sampled_from(["lossless", "h264"]),
)
def test_any_size_and_timing_reads_back(tmp_path_factory, height, width, durations, time_base, codec):
    images, times = noise(len(durations), height, width), np.cumsum([0, *durations]).tolist()
    path = tmp_path_factory.mktemp("video") / ("a.mov" if codec == "lossless" else "a.mp4")
    frames = list(read_frames(write_video(path, images, codec, times, time_base)))
    assert [frame.pts * frame.time_base for frame in frames] == [time * time_base for time in times[:-1]]
    assert frames[0].image.shape == (height, width, 3)
    assert np.array_equal(next(read_at(path, [frames[-1].pts])), frames[-1].image)
    if codec == "lossless":
        assert np.array_equal(pixels(path), images)


def test_h264_keeps_colours(tmp_path):
    path = write_video(tmp_path / "a.mp4", np.full((2, 48, 64, 3), COLOUR, np.uint8), "h264")
    assert np.abs(pixels(path).astype(int) - COLOUR).max() <= 3


@pytest.mark.parametrize(("matrix", "tag"), [("ITU601", 6), ("ITU709", 1)])
@pytest.mark.parametrize("levels", [1, 2], ids=["limited", "full"])
def test_colour_tags_are_honoured(tmp_path, matrix, tag, levels):
    def prepare(stream):
        stream.cctx.colorspace, stream.cctx.color_range = tag, levels

    images = np.full((2, 48, 64, 3), COLOUR, np.uint8)
    path = encode(tmp_path / "a.mp4", images, prepare=prepare, dst_colorspace=matrix, dst_color_range=levels)
    assert np.abs(pixels(path).astype(int) - COLOUR).max() <= 3


def test_rotation_and_wide_pixels_are_applied(tmp_path):
    images = np.zeros((2, 48, 64, 3), np.uint8)
    images[:, :, 48:] = 255
    turned = pixels(
        encode(tmp_path / "a.mp4", images, prepare=lambda stream: stream.set_display_rotation(90))
    )
    assert turned.shape == (2, 64, 48, 3)
    assert turned[0, :12].min() > 200  # a quarter turn anticlockwise brings the right edge to the top

    def widen(stream):
        stream.cctx.sample_aspect_ratio = Fraction(3, 2)

    assert pixels(encode(tmp_path / "b.mp4", images, prepare=widen)).shape == (2, 48, 96, 3)


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(noise(1)[0]).save(tmp_path / "é 顔.JPG", exif=exif)
    assert pixels(tmp_path / "é 顔.JPG").shape == (1, 64, 48, 3)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx"),
        ("a.avi", "mpeg4"),
        ("a.ts", "libx264"),
    ],
)
def test_a_video_cut_off_anywhere_is_refused(tmp_path, name, codec):
    path = encode(tmp_path / name, noise(12), codec)
    assert len(pixels(path)) == 12
    whole = path.read_bytes()
    with av.open(path) as container:
        between_frames = [packet.pos for packet in container.demux() if packet.pos]
    cuts = np.random.default_rng(0).integers(1, len(whole), 12).tolist()
    # A transport stream declares no length, so one cut between frames is a shorter video.
    for cut in cuts + between_frames * (name != "a.ts"):
        path.write_bytes(whole[:cut])
        with pytest.raises(BuildError, match=r"cut off|damaged|no frames|no video"):
            pixels(path)


@pytest.mark.parametrize("layout", ["yuv420p10le", "yuv422p", "gray"])
def test_deep_and_grey_video_keeps_its_colours(tmp_path, layout):
    colour = (90, 90, 90) if layout == "gray" else COLOUR
    path = encode(tmp_path / "a.MKV", np.full((2, 47, 63, 3), colour, np.uint8), "ffv1", format=layout)
    assert np.abs(pixels(path).astype(int) - colour).max() <= 3


def test_a_longer_sound_track_changes_nothing(tmp_path):
    with av.open(path := tmp_path / "clip one 顔.MOV", "w") as out:
        sound, stream = out.add_stream("aac", rate=8000), out.add_stream("libx264", rate=25)
        stream.cctx.height, stream.cctx.width = 48, 64
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        out.mux([*sound.encode(silence), *sound.encode()])
        for image in (*map(av.VideoFrame.from_ndarray, noise(5)), None):
            out.mux(stream.encode(image))
    assert [float(frame.pts * frame.time_base) for frame in read_frames(path)] == pytest.approx(
        np.arange(5) / 25
    )


def test_interlaced_video_loses_its_combing_and_keeps_its_timing(tmp_path):
    woven = np.zeros((8, 64, 160, 3), np.uint8)
    for number, image in enumerate(woven):
        for field in (0, 1):
            image[field::2, : 20 + 16 * number + 8 * field] = 200

    def interlace(stream):
        stream.cctx.options = {"x264-params": "tff=1", "crf": "1"}

    frames = list(read_frames(encode(tmp_path / "a.mp4", woven, prepare=interlace)))
    assert [frame.pts * frame.time_base for frame in frames] == [Fraction(n, 25) for n in range(8)]
    assert {frame.duration * frame.time_base for frame in frames} == {Fraction(1, 25)}
    assert frames[0].conversions == ("deinterlaced",)

    def combing(image):
        return np.abs(np.diff(image.astype(int), axis=0)).mean()

    assert combing(frames[4].image) < 0.1 * combing(woven[4])


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("flipped", [False, True])
def test_every_display_matrix_is_applied(tmp_path, degrees, flipped):
    images = np.zeros((1, 48, 64, 3), np.uint8)
    images[:, :16, :32] = 255
    path = encode(
        tmp_path / "a.mp4", images, prepare=lambda s: s.set_display_rotation(degrees, hflip=flipped)
    )
    turned = np.rot90(images[0], degrees // 90)
    assert np.abs(pixels(path)[0].astype(int) - (turned[:, ::-1] if flipped else turned)).mean() < 3


def test_sources_past_a_limit_are_refused_from_their_headers(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    with pytest.raises(BuildError, match="past the limit of 67,108,864 pixels"):
        pixels(tmp_path / "huge.png")
    data = bytearray(encode(tmp_path / "a.avi", noise(2), "mpeg4").read_bytes())
    length = data.index(b"strh") + 40
    data[length : length + 4] = (300_000).to_bytes(4, "little")
    (tmp_path / "a.avi").write_bytes(data)
    with pytest.raises(BuildError, match="past the limit of 216,000 frames"):
        next(read_frames(tmp_path / "a.avi"))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_cut_off_still_is_refused(tmp_path, name):
    Image.fromarray(noise(1)[0]).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(BuildError, match="damaged"):
        pixels(path)


def test_frames_come_in_numeric_order(tmp_path):
    images = noise(12)
    for number, image in enumerate(images):
        write_png(tmp_path / f"frame{number}.png", image)
    (tmp_path / "._frame1.png").write_bytes(b"left by macOS")
    assert np.array_equal(pixels(tmp_path), images)


@pytest.mark.parametrize("spare", [False, True])
@pytest.mark.parametrize("count", [0, 1, 20])
def test_overlapping_keeps_the_order_and_raises_an_error_in_its_turn(spare, count):
    threads, stored = set(), []

    def decode():
        for number in range(1, count + 1):
            threads.add(threading.get_ident())
            yield number
        raise BuildError("damaged")

    def store(number):
        threads.add(threading.get_ident())
        stored.append(1 / number)

    with spare_core(spare):
        with pytest.raises(BuildError, match="damaged"):
            behind(store, ahead(decode()))
        assert stored == [1 / number for number in range(1, count + 1)]
        for numbers in ([0, 1], [1, 0]):
            with pytest.raises(ZeroDivisionError):
                behind(store, numbers)
    assert (threading.get_ident() in threads) != spare
