"""Cards' graphs in torch give ONNX Runtime's pictures, or are left to it."""

import numpy as np
import pytest
from helpers import needs_cuda
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.stand_ins.card_graphs import Builder
from benchmarks.stand_ins.restorers import RESTORERS, write_restorer
from benchmarks.stand_ins.seeded import noise
from benchmarks.stand_ins.swap_files import write_inswapper
from uniattack_data.core.devices import asking_for
from uniattack_data.inference import onnx_fusion
from uniattack_data.inference.onnx_generators import FixedGraph
from uniattack_data.inference.precision import precision_for
from uniattack_data.methods.cards.graphs import Graph

WIDE, SIDE = 64, 16


def sped_up(path, shapes, device="cpu", precision="fp32"):
    """The graph, and its error on other inputs than those of its trial."""
    graph = Graph(path)
    trial, later = (
        {name: 0.3 * noise(name, shape, seed) for name, shape in zip(graph.inputs, shapes, strict=True)}
        for seed in (0, 1)
    )
    expected = graph.run(later)
    with asking_for(precision):
        graph.speed_up(trial, None, 0.5, device)
    return graph, np.abs(graph.run(later) - expected).max()


def wide_graph(folder, middle=lambda node, maps: maps, width=WIDE):
    node = Builder()
    maps = node("Conv", node.input("x", [1, 3, SIDE, SIDE]), noise("in", (width, 3, 1, 1)))
    for layer in "ab":
        maps = node("Conv", maps, noise(layer, (width, width, 3, 3)) / (3 * width**0.5), pads=[1] * 4)
        maps = middle(node, maps)
    path = node.save(node("Conv", maps, noise("out", (3, width, 1, 1)) / width), folder / "wide.onnx")
    return path, [(1, 3, SIDE, SIDE)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("name", [*RESTORERS, "inswapper"])
def test_each_kind_of_model_converts(name, device, tmp_path, monkeypatch):
    monkeypatch.setattr(FixedGraph, "gains_on_a_cpu", True)  # not at these widths
    if name == "inswapper":
        write_inswapper(path := tmp_path / "swap.onnx")
        shapes = [(1, 3, 128, 128), (1, 512)]
    else:
        path, inputs = write_restorer(name, tmp_path, 64 if name == "codeformer" else 16, narrowing=16)
        shapes = [values.shape for values in inputs]
    graph, error = sped_up(path, shapes, device)
    assert graph.provider == "torch"
    assert error < 1e-3


def test_a_wide_graph_takes_the_devices_precision_and_a_narrow_one_stays(tmp_path):
    graph, error = sped_up(*wide_graph(tmp_path), precision="auto")
    assert (graph.provider, graph.precision) == ("torch", precision_for("cpu"))
    assert error < 0.01
    graph, error = sped_up(*wide_graph(tmp_path, width=8), precision="auto")
    assert (graph.provider, graph.precision, error) == ("CPUExecutionProvider", "float32", 0)


def test_a_graph_that_torch_lacks_or_gets_wrong_stays_with_onnx_runtime(tmp_path, monkeypatch):
    graph, error = sped_up(*wide_graph(tmp_path, lambda node, maps: node("Shrink", maps)))
    assert (graph.provider, error) == ("CPUExecutionProvider", 0)
    monkeypatch.setattr(onnx_fusion, "_combined", lambda operation, maps, other, over_maps: maps)
    graph, error = sped_up(*wide_graph(tmp_path, lambda node, maps: node("Add", maps, node("Relu", maps))))
    assert (graph.provider, error) == ("CPUExecutionProvider", 0)


STEP = st.tuples(
    st.sampled_from(["Add", "Sub", "Mul", "Div", "Relu", "LeakyRelu", "Sigmoid", "InstanceNormalization"]),
    st.sampled_from(
        [(), (WIDE, 1, 1), (1, 1, SIDE, SIDE), (SIDE,), 1, 2, 3]
    ),  # a constant, or an earlier map
    st.booleans(),
)


@settings(max_examples=30)
@given(st.lists(STEP, min_size=1, max_size=5))
def test_joined_steps_give_what_they_give_apart(tmp_path_factory, steps):
    def middle(node, maps):
        made = [maps] * 3
        for number, (kind, other, turned) in enumerate(steps):
            constant = np.float32(
                2 + np.tanh(noise(f"step{number}", (WIDE,) if other in (1, 2, 3) else other))
            )
            if kind == "InstanceNormalization":
                made.append(node(kind, made[-1], *(1 + noise(part, (WIDE,)) / 4 for part in "gs")))
            elif kind in ("Relu", "LeakyRelu", "Sigmoid"):
                made.append(node(kind, made[-1]))
            elif other in (1, 2, 3):
                made.append(
                    node(kind.replace("Div", "Add"), *(made[-1], made[-other])[:: -1 if turned else 1])
                )
            else:
                made.append(node(kind, *(made[-1], constant)[:: -1 if turned and kind != "Div" else 1]))
        return node("Tanh", made[-1])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FixedGraph, "gains_on_a_cpu", True)
        graph, error = sped_up(*wide_graph(tmp_path_factory.mktemp("steps"), middle))
    assert graph.provider == "torch"
    assert error < 1e-3
