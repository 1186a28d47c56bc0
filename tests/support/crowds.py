"""Clips of several square people, with a detector and a recogniser for them. A build takes a moment."""

import cv2
import numpy as np
import onnx
from helpers import write_video

from benchmarks.stand_ins.squares import square_faces
from uniattack_data.faces.align import ARCFACE
from uniattack_data.faces.detect import Detection

HEIGHT, WIDTH = 96, 160


class SquaresInACrowd:
    window_size = 48
    upright_score = 0.5

    def __call__(self, image, min_face):
        _, _, parts, _ = cv2.connectedComponentsWithStats(cv2.inRange(image, (80,) * 3, (255,) * 3))
        return [
            Detection(np.array([x, y, x + w, y + h], float), ARCFACE / 112 * (w, h) + (x, y), 1.0)
            for x, y, w, h, _ in parts[1:]
            if min(w, h) >= 20
        ]


def crowd_faces():
    return square_faces(SquaresInACrowd)


def write_recogniser(path):
    """It gives a face's pattern of colours, less its mean."""
    text = """<ir_version: 8, opset_import: ["" : 13]>
    pattern (float[1, 3, 112, 112] face) => (float[1, 192] embedding) {
        cells = AveragePool <kernel_shape = [14, 14], strides = [14, 14]> (face)
        mean = GlobalAveragePool (cells)
        pattern = Sub (cells, mean)
        embedding = Flatten (pattern)
    }"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def face_of(person, side=32):
    cells = np.random.default_rng(person).integers(125, 225, (8, 8, 3))
    return cells.repeat(side // 8, 0).repeat(side // 8, 1)


def room(scene, frames=4):
    cells = np.random.default_rng(1000 + scene).integers(0, 60, (HEIGHT // 16, WIDTH // 16, 3))
    return np.stack([cells.repeat(16, 0).repeat(16, 1)] * frames).astype(np.uint8)


def with_face(images, person, x=24, side=32, frames=slice(None), moving=True):
    images = images.copy()
    for index in range(len(images))[frames]:
        face = face_of(person, side)
        if moving and index % 2:
            face[side // 2 : side * 3 // 4, side // 4 : side // 2] -= 25
        images[index, 24 : 24 + side, x : x + side] = face
    return images


def clip_of(person, scene, frames=4):
    return with_face(room(scene, frames), person)


def save(path, images):
    return write_video(path.with_suffix(".mov"), images)
