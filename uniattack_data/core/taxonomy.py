"""The categories of attack in UniAttackData+ (https://arxiv.org/abs/2505.13327), a level below families."""

from typing import Literal

EditCategory = Literal[
    "attribute-edit",
    "face-swap",
    "video-driven",
    "identity-generation",
    "style-generation",
    "prompt-generation",
]
# By the codes of its ICCV 2025 release: each category's family and name.
CODES = {
    "1_0_0": ("physical", "print"),
    "1_0_1": ("physical", "replay"),
    "1_0_2": ("physical", "cutout"),
    "1_1_0": ("physical", "transparent-mask"),
    "1_1_1": ("physical", "plaster-mask"),
    "1_1_2": ("physical", "resin-mask"),
    "2_0_0": ("deepfake", "attribute-edit"),
    "2_0_1": ("deepfake", "face-swap"),
    "2_0_2": ("deepfake", "video-driven"),
    "2_1_0": ("adversarial", "pixel-adversarial"),
    "2_1_1": ("adversarial", "semantic-adversarial"),
    "2_2_0": ("deepfake", "identity-generation"),
    "2_2_1": ("deepfake", "style-generation"),
    "2_2_2": ("deepfake", "prompt-generation"),
}
CATEGORIES = tuple(category for _, category in CODES.values())
# By name, since these also come as other people's files. A card or a command states its own.
MEMBERS = {
    "print": ("sim-print",),
    "replay": ("sim-replay",),
    "face-swap": (
        *("simswap", "insightface", "facedancer", "landmark-swap", "self-blend", "morph"),
        *("deepfakes", "faceswap", "faceshifter"),
    ),
    "video-driven": ("safa", "dagan", "oneshotth", "face2face", "neuraltextures"),
    "pixel-adversarial": ("alma", "fgtm", "ila-da", "torchattacks"),
    "semantic-adversarial": ("advdrop", "demiguise", "ssah", "glasses"),
    "identity-generation": ("vae",),
}
_CATEGORY_OF = {name: category for category in CATEGORIES for name in (category, *MEMBERS.get(category, ()))}


def category_of(method: str) -> str:
    """The category of a method that is known by its name, or an empty string."""
    return _CATEGORY_OF.get(method.lower().partition(":")[0], "")
