"""Samples share a victim's passes, and none can tell."""

import threading

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from uniattack_data.core.lockstep import alone, in_lockstep, together
from uniattack_data.inference.batching import SharedNetwork
from uniattack_data.inference.precision import probes
from uniattack_data.methods.adversarial._steps import StepNetwork

PICTURES = probes(12, 16, "cpu").flip(2)


def small():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = nn.Conv2d(3, 16, 3, 2), nn.Tanh(), nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(144, 32)
    return nn.Sequential(*layers).requires_grad_(False)


NETWORK = small()
KINDS = {
    "plain": NETWORK,
    "rounds by batch size": lambda x: NETWORK(x) * (1 + 1e-6 * (len(x) < 4)),
    "rounds by place": lambda x: NETWORK(x) * (1 + 1e-6 * torch.arange(len(x))[:, None]),
    "mixes its pictures": lambda x: NETWORK(x) - NETWORK(x).mean(dim=0) / 2,
    "takes one picture": lambda x: NETWORK(x.reshape(1, 3, 16, 16)),
}


def ascend(network, number, steps):
    picture = PICTURES[number : number + 1]
    for step in range(steps):
        loss = network(picture := picture.detach().requires_grad_()).square().sum()
        if (number + step) % 3:  # some ask for no gradient, and some for another pass first
            loss = loss * (network(torch.cat([picture.detach()] * 2)).sum() if number % 2 else 1)
            picture = picture + torch.autograd.grad(loss, picture)[0]
    return picture.detach()


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(st.lists(st.integers(0, 4), min_size=2, max_size=12), st.integers(2, 8))
def test_a_result_is_the_same_among_any_neighbours(kind, steps, width):
    network, items = SharedNetwork(KINDS[kind]), list(enumerate(steps))
    for item, shared in zip(
        items, in_lockstep(lambda item: ascend(network, *item), items, width), strict=True
    ):
        assert torch.equal(shared, ascend(network, *item))
        torch.testing.assert_close(
            shared, ascend(lambda x: torch.cat([*map(KINDS[kind], x.split(1))]), *item), atol=1e-3, rtol=1e-3
        )


def test_batches_stay_full_as_samples_end_and_one_alone_is_not_padded():
    sizes, network = [], small()
    steps = StepNetwork("small", network, lambda x: sizes.append(len(x)) or network(x), "cpu", "float32")

    def passes(count):
        return [steps.embed(PICTURES[:1]) for _ in range(count)]

    for _ in range(2):  # the first time, sizes are tried too
        sizes.clear()
        in_lockstep(passes, [4] + [1] * 21, 8)
    assert sizes == [8, 8, 8, 1]


@pytest.mark.parametrize("fault", [None, torch.zeros_like, lambda x: 2 * x.detach() - x])
def test_steps_take_16_bits_only_if_embedding_and_gradient_agree(monkeypatch, capsys, fault):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    network = small()

    def embed(x):
        return network(x * 0 + fault(x) if fault and torch.is_autocast_enabled("cpu") else x)

    assert StepNetwork("small", network, embed, "cpu", None).precision == ("float32" if fault else "bfloat16")
    assert ("small in bfloat16 does not agree" in capsys.readouterr().err) == bool(fault)


@pytest.mark.parametrize(("failing", "error"), [("task", OSError), ("server", KeyboardInterrupt)])
def test_an_error_ends_every_function_after_it_has_cleaned_up(failing, error):
    cleaned, threads = [], threading.active_count()

    def serve(requests):
        if failing == "server":
            raise error
        return requests

    def task(number):
        try:
            while together(serve, number) != 1:
                pass
            raise error
        finally:
            cleaned.append(number)

    with pytest.raises(error):
        in_lockstep(task, range(5), 3)
    assert (sorted(cleaned), threading.active_count()) == ([0, 1, 2], threads)


def test_a_servers_error_reaches_only_those_who_asked_it():
    def serve(requests):
        return [1 / (len(requests) == 1)]

    def task(apart):
        try:
            if not apart:
                return together(serve, None)
            with alone():
                return together(serve, None)
        except ZeroDivisionError:
            return "failed"

    assert in_lockstep(task, [False, True, False], 3) == ["failed", 1, "failed"]
