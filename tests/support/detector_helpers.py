"""Small manifests and a small CLIP, for the tests of detectors."""

import string

import numpy as np
import torch

from uniattack_data.core.records import SPLITS, Subject
from uniattack_data.detectors.base import Batch
from uniattack_data.media.images import write_png
from uniattack_data.store.manifests import ManifestRow, Manifests
from uniattack_data.training.crops import USUAL_LANDMARKS

SIDE = 32
TINY = {"model": "test_resnet", "pretrained": False, "device": "cpu", "precision": "fp32", "batch_size": 8}
FAMILY_OF = {"live": "live", "self-blend": "deepfake", "fgtm": "adversarial", "sim-print": "physical"}


def small_manifests(root, pictures=None):
    """Four people a split. An attack tints one channel of the middle of its live crop."""
    store, rng = Manifests(root), np.random.default_rng(0)
    subjects = [
        Subject(f"{split}{n}", split, attributes={"gender": "fm"[n % 2]})
        for split in SPLITS
        for n in range(4)
    ]
    mask = np.pad(np.full((16, 16), 255, np.uint8), 8)
    write_png(store.crops / "mask.png", mask)
    rows = {split: [] for split in SPLITS}
    for person in subjects:
        live = next(pictures) // 2 if pictures else rng.integers(60, 120, (SIDE, SIDE, 3), np.uint8)
        for channel, (method, family) in enumerate(FAMILY_OF.items(), -1):
            path = store.crops / f"{person.subject}_{method}" / "0.png"
            write_png(path, live + (mask[..., None] // 2) * (np.arange(3) == channel))
            row = ManifestRow(
                *(path, int(channel >= 0), family, method, person.subject, "", path.parent.name, 0),
                simulated=family == "physical",
                video_id=person.subject,
                landmarks=tuple(SIDE * USUAL_LANDMARKS.ravel()),
                mask=store.crops / "mask.png" if channel in (0, 1) else None,
            )
            rows[person.split].append(row)
    digital, physical = {"deepfake", "adversarial"}, {"physical"}
    protocols = {
        "p1": [digital | physical] * 3,
        "p2.1": [digital, digital, physical],
        "p2.2": [physical, physical, digital],
    }
    for name, families in protocols.items():
        for split, attacks in zip(SPLITS, families, strict=True):
            store.write(name, split, [row for row in rows[split] if row.family in {"live", *attacks}])
        store.write(name, "controls", [])
    store.write_subjects(subjects)
    crop = {"size": SIDE, "margin": 0.1, "faces": "mtcnn"}
    store.write_index({"crop": crop, "key_frames": 2, "protocols": {name: {} for name in protocols}})
    return store


def small_clip(folder, side=SIDE):
    """Seeded weights, and a tokenizer that spells."""
    from transformers import CLIPConfig, CLIPModel, CLIPTokenizer

    letters = [*string.ascii_lowercase, "."]
    words = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    CLIPTokenizer(vocab={word: n for n, word in enumerate(words)}, merges=[]).save_pretrained(folder)
    shared = {"intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    ends = {"bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    config = CLIPConfig(
        text_config=shared | ends | {"hidden_size": 24, "vocab_size": len(words)},
        vision_config=shared | {"hidden_size": 32, "image_size": side, "patch_size": side // 4},
        projection_dim=16,
    )
    torch.manual_seed(0)
    CLIPModel(config).save_pretrained(folder)
    return str(folder)


def random_batch(count=2, side=SIDE):
    torch.manual_seed(0)
    labels = torch.arange(count) % 2
    return Batch(
        torch.randint(256, (count, side, side, 3), dtype=torch.uint8),
        labels.float(),
        torch.tensor(USUAL_LANDMARKS).float().expand(count, -1, -1),
        (255 * labels).byte()[:, None, None, None].expand(-1, side, side, 1),
        torch.ones(count),
        (torch.arange(count) % 3 + 1).float(),
        torch.zeros(count),
    )
