import itertools
from collections import Counter

import cv2
import numpy as np
import pytest

from uniattack_data.drawing import film, invent_person
from uniattack_data.faces.detect import Mtcnn

ARCFACE = np.array([(38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.20)])


def first_shot(index, **options):
    return next(film(invent_person(index), 1, **options))


def patch(shot, centre, size):
    return cv2.getRectSubPix(shot.image, size, tuple(map(float, centre))).astype(float)


def test_a_film_repeats_exactly_and_takes_differ():
    def pixels(take):
        return np.stack([shot.image for shot in film(invent_person(3, seed=5), 4, (96, 96), take)])

    assert np.array_equal(pixels(0), pixels(0))
    assert np.abs(pixels(0).astype(int) - pixels(1)).max() > 50


@pytest.mark.parametrize("size", [(96, 96), (161, 97), (99, 301), (1920, 1080)])
def test_any_size_gives_a_centred_face(size):
    (shot,) = film(invent_person(0), 1, size)
    assert shot.image.shape == (size[1], size[0], 3)
    assert shot.image.dtype == np.uint8 and shot.image.flags.c_contiguous
    assert shot.landmarks.shape == (5, 2) and shot.landmarks.dtype == np.float32
    assert np.abs(shot.landmarks.mean(axis=0) - np.divide(size, 2)).max() < 0.12 * min(size)


def test_frames_are_drawn_on_demand():
    assert next(film(invent_person(0), 10**9, (96, 96))).image.any()


@pytest.mark.parametrize("bad", [{"frames": -1}, {"size": (0, 96)}, {"fps": 0}, {"take": -1}])
def test_bad_arguments_fail_at_the_call(bad):
    with pytest.raises(ValueError, match="must"):
        film(invent_person(0), **{"frames": 1, **bad})


def test_a_population_has_no_twins_and_is_balanced():
    people = [invent_person(index) for index in range(600)]
    assert len({person.skin for person in people}) == len(people)
    assert invent_person(0, seed=1) != people[0]
    first = [person.attributes for person in people[:12]]
    assert Counter(labels["skin"] for labels in first) == {"light": 4, "medium": 4, "dark": 4}
    assert {labels["hair"] for labels in first} == {"short", "long"}


def test_faces_have_human_proportions_and_differ():
    faces = []
    for index in range(12):
        shot = first_shot(index, size=(160, 160))
        matrix, _ = cv2.estimateAffinePartial2D(shot.landmarks, ARCFACE, ransacReprojThreshold=50)
        assert np.abs(shot.landmarks @ matrix[:, :2].T + matrix[:, 2] - ARCFACE).max() < 5
        faces.append(cv2.warpAffine(shot.image, matrix, (112, 112))[30:105, 25:87].astype(float))
    assert min(np.abs(one - other).mean() for one, other in itertools.combinations(faces, 2)) > 8


@pytest.mark.parametrize("index", range(6))
def test_people_blink_talk_and_move_within_a_second(index):
    shots = list(film(invent_person(index), 25))
    # An open eye has a white and a pupil side by side; a shut lid is even.
    contrast = [patch(shot, shot.landmarks[0] - (0, 1), (15, 1))[..., 2].std() for shot in shots]
    assert min(contrast) < 0.5 * np.median(contrast)
    mouths = np.array([patch(shot, shot.landmarks[3:].mean(axis=0), (11, 13)) for shot in shots])
    assert np.ptp(mouths, axis=0).max() > 70
    noses = np.array([shot.landmarks[2] for shot in shots])
    assert np.ptp(noses, axis=0).max() > 1
    assert np.abs(np.diff(noses, axis=0)).max() < 2


def test_mtcnn_finds_the_face_at_the_stated_landmarks():
    detector = Mtcnn()
    for index in range(8):
        shot = first_shot(index, size=(160, 160))
        (face,) = detector(shot.image, 40)
        assert face.score > 0.9
        eye_distance = np.linalg.norm(shot.landmarks[0] - shot.landmarks[1])
        assert np.abs(face.landmarks - shot.landmarks).max() < 0.2 * eye_distance
