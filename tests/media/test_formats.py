"""The files that people have: phones' pictures, animations, colour profiles, and headers that mislead."""

import struct

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from helpers import SHARED, needs_footage, pixels
from media_files import encode, noise
from PIL import Image, ImageCms

from uniattack_data import BuildError
from uniattack_data.media.decode import conversions_of, read_frames
from uniattack_data.sources.layouts import list_source

FILES = SHARED / "cases/files"
SKIN = (200, 140, 110)


def flat(colour, count=1, height=48, width=64):
    return np.full((count, height, width, len(colour)), colour, np.uint8)


def near(images, colour, levels=3):
    return np.abs(np.asarray(images, int) - colour).max() <= levels


def milliseconds(path):
    frames = list(read_frames(path))
    return [round(1000 * (frame.pts - frames[0].pts) * frame.time_base) for frame in frames]


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def test_heic_is_read_upright_whatever_it_is_called(tmp_path):
    image, exif = flat(SKIN)[0], Image.Exif()
    image[:, 48:], exif[0x0112] = 0, 6
    pillow_heif.from_bytes("RGB", (64, 48), image.tobytes()).save(tmp_path / "a.jpg", exif=exif.tobytes())
    (read,) = pixels(tmp_path / "a.jpg")
    assert read.shape == (64, 48, 3)
    assert near(read[:40], SKIN) and near(read[56:], 0)


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png", "a.avif"])
def test_an_animation_is_a_video_with_every_frame_and_a_single_picture_is_a_still(tmp_path, name):
    first, *rest = (Image.fromarray(flat((level,) * 3)[0]) for level in (40, 120, 200))
    for subject, more in (("moving", rest), ("still", [])):
        (tmp_path / subject).mkdir()
        first.save(tmp_path / subject / name, save_all=True, append_images=more, duration=[40, 80, 40])
    assert [video.kind for video in list_source(tmp_path).videos] == ["video", "still"]
    assert near(pixels(tmp_path / "moving" / name)[:, 0, 0, 0], [40, 120, 200])
    assert milliseconds(tmp_path / "moving" / name) == [0, 40, 120]
    assert near(pixels(tmp_path / "still" / name), 40)
    assert conversions_of(tmp_path / "moving" / name) != conversions_of(tmp_path / "still" / name)


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif", "a.mov", "a.webm", "frames"])
def test_what_transparency_hides_is_gone_and_the_key_says_so(tmp_path, name):
    images, path = flat((*SKIN, 255), 2), tmp_path / name
    images[1, :, 32:, 3] = 0
    if name == "frames":
        path.mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(path / f"{number}.png")
    elif codec := {"a.mov": ("png", "rgba"), "a.webm": ("libvpx-vp9", "yuva420p")}.get(name):
        encode(path, images, codec[0], format=codec[1])
    else:
        Image.fromarray(images[1]).save(path, exact=True, lossless=True)
    assert near(pixels(path)[-1, :, :24], SKIN) and near(pixels(path)[-1, :, 40:], 255)
    assert conversions_of(path) == ("composited",)


def test_a_profile_is_converted_to_srgb(tmp_path):
    # The profile's red and blue change places, and so must the pixels'.
    profile = srgb_profile().replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    Image.fromarray(flat(SKIN)[0]).save(tmp_path / "a.jpg", icc_profile=profile)
    assert near(pixels(tmp_path / "a.jpg"), SKIN[::-1])
    assert conversions_of(tmp_path / "a.jpg") == ("profile",)


@pytest.mark.parametrize("profile", [None, srgb_profile(), b"no profile"], ids=["none", "srgb", "broken"])
@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.jpg", "L"), ("a.png", "RGBA")])
def test_an_ordinary_picture_keeps_its_pixels_and_its_key(tmp_path, name, mode, profile):
    Image.fromarray(noise(1)[0]).convert(mode).save(path := tmp_path / name, icc_profile=profile)
    assert np.array_equal(pixels(path)[0], cv2.imread(str(path))[..., ::-1])
    assert conversions_of(path) == conversions_of(tmp_path) == ()


# Black, 18% grey, diffuse white and a highlight, at the levels that ITU-R BT.2408 gives.
@pytest.mark.parametrize(
    ("transfer", "levels"), [(18, (0, 0.38, 0.75, 0.9)), (16, (0, 0.38, 0.58, 0.7))], ids=["hlg", "pq"]
)
def test_hdr_is_tone_mapped_with_its_highlights_kept(tmp_path, transfer, levels):
    def prepare(stream):
        coded = stream.cctx
        coded.color_trc, coded.color_primaries, coded.colorspace, coded.color_range = transfer, 9, 9, 1

    images = np.concatenate([flat((round(255 * level),) * 3, 1, 288, 360) for level in levels])
    path = encode(tmp_path / "a.mkv", images, "ffv1", prepare, "yuv420p10le")
    black, grey, white, highlight = pixels(path).mean(axis=(1, 2, 3))
    assert black < 8 and 75 < grey < 125 and 150 < white < highlight - 10
    assert abs(white - 255 * levels[2]) > 5
    assert conversions_of(path) == ("tone-mapped",)


def test_frames_of_another_size_are_fitted_without_stretching(tmp_path):
    for number, size in enumerate([(48, 64), (24, 32), (64, 32)]):
        Image.fromarray(flat(SKIN, 1, *size)[0]).save(tmp_path / f"{number}.png")
    frames = pixels(tmp_path)
    assert near(frames[:2], SKIN, 0)
    assert np.flatnonzero(frames[2, 0, :, 0]).tolist() == list(range(20, 44))
    assert np.array_equal(next(read_frames(tmp_path, {2})).image, frames[2])


def test_joined_transport_streams_are_whole_and_a_hole_in_one_is_not(tmp_path):
    first = encode(tmp_path / "a.ts", noise(7)).read_bytes()
    (path := tmp_path / "b.m2ts").write_bytes(
        first + encode(tmp_path / "a.ts", noise(5, 24, 32)).read_bytes()
    )
    assert pixels(path).shape == (12, 48, 64, 3)
    assert milliseconds(path) == list(range(0, 480, 40))
    for hole in (188 * 19, 188 * 28, 188 * 46):
        path.write_bytes(first[:hole] + first[hole + 188 * 3 :] + first)
        with pytest.raises(BuildError, match="damaged"):
            pixels(path)


def test_avi_frames_are_timed_as_shown_and_dropped_ones_are_no_truncation(tmp_path):
    path = encode(tmp_path / "a.avi", np.concatenate([flat((n, n, n)) for n in range(12)]))
    assert (milliseconds(path), conversions_of(path)) == (list(range(0, 480, 40)), ("retimed",))
    data = bytearray(encode(path, noise(3), "mpeg4").read_bytes())
    struct.pack_into("<I", data, data.index(b"strh") + 40, 30)
    path.write_bytes(data)
    assert (len(pixels(path)), conversions_of(path)) == (3, ())


def test_a_wmv_whose_sound_runs_on_is_whole_until_it_is_cut(tmp_path):
    with av.open(path := tmp_path / "a.wmv", "w") as out:
        sound, stream = out.add_stream("wmav2", rate=44100, layout="mono"), out.add_stream("wmv2", rate=25)
        stream.cctx.height, stream.cctx.width, sound.cctx.bit_rate = 48, 64, 64000
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 88200), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 44100, 0
        out.mux([*sound.encode(silence), *sound.encode()])
        for image in (*map(av.VideoFrame.from_ndarray, noise(25)), None):
            out.mux(stream.encode(image))
    assert len(pixels(path)) == 25
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BuildError, match="cut off"):
        pixels(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.png"])
def test_a_pointer_or_a_missing_file_is_not_called_damaged(tmp_path, name):
    with pytest.raises(BuildError, match="cannot be read"):
        pixels(tmp_path / name)
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n")
    with pytest.raises(BuildError, match="Git LFS pointer"):
        pixels(tmp_path / name)


@needs_footage
def test_each_of_the_shared_files_has_its_kind_and_its_frames():
    videos = {video.subject: video for video in list_source(FILES).videos if video.subject != "lfs_pointer"}
    assert {name: (video.kind, len(pixels(video.path))) for name, video in videos.items()} == {
        **dict.fromkeys(("alpha_hides_bystander", "heic", "heic_named_jpg", "icc_p3"), ("still", 1)),
        **dict.fromkeys(("jfif", "p010", "p011"), ("still", 1)),
        **dict.fromkeys(("ts_joined", "ts_starts_mid_gop", "wmv_sound_runs_on"), ("video", 50)),
        **dict.fromkeys(("avi_ends_in_dropped", "m2ts"), ("video", 20)),
        **dict.fromkeys(("avi_h264", "iphone_hlg"), ("video", 25)),
        "frames_mixed_sizes": ("frames", 8),
        "gif": ("video", 6),
        "size_change": ("video", 30),
    }
    assert milliseconds(videos["avi_h264"].path)[:3] == [0, 40, 80]
    assert "seventh" in {video.subject for video in list_source(FILES.with_name("iphone")).videos}
