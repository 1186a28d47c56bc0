"""Generators beside ONNX Runtime and OpenVINO at the same precision, in CPU ms a face on one thread.

python -m benchmarks.speed.engines [--case simswap] [--vae FILE] [--reenactment dagan] [--card gpen]

It needs the openvino package. The engines get one face at a time, of the plain network exported to ONNX.
Weights are seeded, at the published sizes. ONNX Runtime has no bfloat16 convolution on a CPU. The engines
take turns, and each one's quickest turn counts.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openvino
import torch
from torch import Tensor, nn

from benchmarks.common import timed
from benchmarks.stand_ins import reenactment_files, restorers
from benchmarks.stand_ins.seeded import picture
from benchmarks.stand_ins.swap_files import CASES, method_and_paths, write_case
from uniattack_data.core.devices import asked_dtype, asking_for
from uniattack_data.core.process import own_process, reuse_freed_memory
from uniattack_data.inference.optimise import to_tensor
from uniattack_data.inference.precision import precision_for
from uniattack_data.methods.cards.graphs import Graph
from uniattack_data.methods.deepfake.vae import Vae
from uniattack_data.networks.reenactment.animator import SIDE
from uniattack_data.weights.onnx_models import cpu_session

HINTS = {"fp32": "f32"} | ({"bf16": "bf16"} if precision_for("cpu") == "bfloat16" else {})
ENGINES = "ONNX Runtime", "OpenVINO"
CARDS = "inswapper", "simswap", *restorers.RESTORERS
TURNS = 5

Run = Callable[[Tensor], Tensor]
Case = tuple[Path, tuple[Tensor, ...], Callable[[], Run]]  # the graph, its inputs, and how to load ours


def usual_norm(x: Tensor, gain: Tensor, shift: Tensor, epsilon: float) -> Tensor:
    """It is exported as one operator, for which the engines have a kernel."""
    return nn.functional.instance_norm(x, eps=epsilon) * gain + shift


def inverse(matrices: Tensor) -> Tensor:
    """Of 2 x 2 matrices. ONNX has no such operator."""
    a, b, c, d = matrices.reshape(-1, 4).split(1, dim=1)
    return (torch.cat([d, -b, -c, a], dim=1) / (a * d - b * c)).reshape(matrices.shape)


@patch.object(Tensor, "mT", property(lambda x: x.transpose(-1, -2)))
@patch("uniattack_data.networks.reenactment.dagan.linear", nn.functional.linear)
@patch.object(Tensor, "contiguous", lambda x, **_: x)
@patch.object(Tensor, "inverse", inverse)
@patch("uniattack_data.networks.simswap.instance_norm", usual_norm)
@patch("uniattack_data.networks.keras_layers.instance_norm", usual_norm)
@patch.object(Tensor, "movedim", lambda x, *axes: torch.movedim(x, *(axis % x.ndim for axis in axes)))
def exported(network: nn.Module, inputs: tuple[Tensor, ...], folder: Path) -> Path:
    with torch.no_grad():
        torch.onnx.export(
            network.eval(), inputs, path := folder / "plain.onnx", dynamo=False, opset_version=20
        )
    return path


def swap(case: str, folder: Path) -> Case:
    method, paths = method_and_paths(case, write_case(case, folder, full=True))
    plain = method.read(paths)
    identity = plain.identity([picture(plain.donor_crop.size)]).clone()
    inputs = to_tensor([picture(plain.crop.size)], "cpu").contiguous(), identity

    def load() -> Run:
        swapper = method.load(paths, "cpu")
        return lambda faces: swapper.generate(faces, identity)

    published = folder / "inswapper_128.onnx"
    return published if published.exists() else exported(plain.generator, inputs, folder), inputs, load


def vae(file: Path, folder: Path) -> Case:
    from uniattack_data.networks.autoencoder import Autoencoder

    inputs = (to_tensor([picture(Vae().max_size)], "cpu").contiguous(),)
    graph = exported(Autoencoder(file), inputs, folder)
    return graph, inputs, lambda: Vae().load({"autoencoder": file}, "cpu").reconstruct


def reenactment(variant: str, folder: Path) -> Case:
    """From a motion to a picture. Ours and the engines both have the source's features ready."""
    paths = reenactment_files.save(
        folder, variant, reenactment_files.states_of(variant, reenactment_files.OFFICIAL[variant])
    )
    source, driving = to_tensor([picture(SIDE, 0), picture(SIDE, 1)], "cpu").split(1)
    with patch("uniattack_data.networks.reenactment.animator.optimise_reenactment"):
        plain = reenactment_files.load(variant, paths, "cpu", "float32").eval().requires_grad_(False)
    resting, motion = (plain.estimate_motion(image).clone() for image in (source, driving))

    def load() -> Run:
        return reenactment_files.load(variant, paths, "cpu", asked_dtype()).animate(source, resting)

    with patch.object(torch, "inference_mode", torch.no_grad):
        plain.forward = plain._animate(source, resting)
        return exported(plain, (motion,), folder), (motion,), load


def card(name: str, folder: Path) -> Case:
    """Ours reads the very file that the engines read."""
    if name in restorers.RESTORERS:
        graph, inputs = restorers.write_restorer(name, folder)
    else:
        graph, inputs, _ = swap(name.replace("inswapper", "insightface"), folder)

    def load() -> Run:
        model = Graph(graph)
        feed = dict(zip(model.inputs, map(Tensor.numpy, inputs), strict=True))
        model.speed_up(feed, None, 1, "cpu")
        return lambda _: model.run(feed)

    return graph, inputs, load


def milliseconds(works: dict[str, Callable[[], object]]) -> dict[str, float]:
    turns = [{name: timed(work)[1] for name, work in works.items()} for _ in range(TURNS)]
    return {name: 1e3 * min(turn[name] for turn in turns) for name in works}


def psnr(pictures: object, exact: np.ndarray) -> str:
    return f"{-10 * np.log10(np.mean((np.asarray(pictures) - exact) ** 2) + 1e-14):.0f}"


def compare(name: str, graph: Path, inputs: tuple[Tensor, ...], load: Callable[[], Run]) -> None:
    session = cpu_session(graph)
    feed = {put.name: value.numpy() for put, value in zip(session.get_inputs(), inputs, strict=True)}
    exact = session.run(None, feed)[0]
    one = inputs[0].contiguous(memory_format=torch.channels_last) if inputs[0].ndim == 4 else inputs[0]
    for precision, hint in HINTS.items():
        with asking_for(precision):
            works = {"ours": partial(load(), one)}
        if precision == "fp32":
            works["ONNX Runtime"] = lambda: session.run(None, feed)[0]
        settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": hint, "ENABLE_CPU_PINNING": False}
        try:
            compiled = openvino.Core().compile_model(graph, "CPU", settings)
            works["OpenVINO"] = lambda: compiled(feed)[0]  # noqa: B023
        except RuntimeError as error:
            print(f"OpenVINO cannot run {name}: {' '.join(str(error).split())[-200:]}")
        times = milliseconds(works)
        cells = [f"{times[engine]:,.0f}" if engine in times else "" for engine in (*ENGINES, "ours")]
        theirs = [times[engine] for engine in ENGINES if engine in times]
        cells.append(f"{min(theirs) / times['ours']:.2f}×" if theirs else "")
        cells.append(", ".join(psnr(works[key](), exact) for key in ("OpenVINO", "ours") if key in works))
        print(f"| `{name}` | {precision} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--vae", type=Path, help="The autoencoder's weights.")
    parser.add_argument("--reenactment", action="append", default=[], choices=reenactment_files.OFFICIAL)
    parser.add_argument("--card", action="append", default=[], choices=CARDS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    own_process()
    reuse_freed_memory()  # for all three
    torch.set_num_threads(1)
    cases = {variant: partial(reenactment, variant) for variant in arguments.reenactment}
    cases |= {f"card {name}": partial(card, name) for name in arguments.card}
    if arguments.vae:
        cases["vae"] = partial(vae, arguments.vae)
    cases |= {case: partial(swap, case) for case in arguments.case or ([] if cases else CASES)}
    print("| Network | Precision | ONNX Runtime | OpenVINO | Ours | Ratio | dB, OpenVINO's and ours |")
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            compare(name, *case(Path(folder)))


if __name__ == "__main__":
    main()
