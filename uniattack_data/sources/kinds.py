"""What a word or a path says of a clip: live, or which kind of attack."""

import re
from functools import lru_cache
from typing import NamedTuple

from uniattack_data.core.records import CAPTURED_ATTACKS, FAMILIES, LIVE, PAPER_ADVERSARIAL, PAPER_DEEPFAKES
from uniattack_data.core.taxonomy import CODES

UNKNOWN_ATTACK = "attack"  # the family and the method of an attack whose kind nothing says


class Kind(NamedTuple):
    family: str
    method: str

    @property
    def is_attack(self) -> bool:
        return self.family != LIVE


LIVE_KIND, ATTACK_KIND = Kind(LIVE, LIVE), Kind(UNKNOWN_ATTACK, UNKNOWN_ATTACK)
LIVE_WORDS = (LIVE, "real", "genuine", "bonafide", "bona-fide", "pristine", "authentic")
ATTACK_WORDS = (UNKNOWN_ATTACK, "spoof", "fake", "imposter", "impostor", "forged", "forgery", "manipulated")
KIND_OF: dict[str, Kind] = {
    **{family: Kind(family, family) for family in FAMILIES},
    **dict.fromkeys(LIVE_WORDS, LIVE_KIND),
    **dict.fromkeys(ATTACK_WORDS, ATTACK_KIND),
    **{method: Kind("physical", method) for method in CAPTURED_ATTACKS},
    **{method: Kind("deepfake", method) for method in PAPER_DEEPFAKES},
    **{method: Kind("adversarial", method) for method in PAPER_ADVERSARIAL},
}
KIND_OF_CODE = {"0_0_0": LIVE_KIND} | {code: Kind(*names) for code, names in CODES.items()}
_ATTACK_NAMES = (
    *ATTACK_WORDS,
    *CAPTURED_ATTACKS,
    *("adversarial", "swap", "synthesis", "synthetic", "morph"),
    *sorted({*PAPER_DEEPFAKES, *PAPER_ADVERSARIAL} - {"alma", "safa", "dagan"}),  # people have these names
)
_LIVE_WORD = re.compile(rf"(?<![a-z])(?:{'|'.join(LIVE_WORDS)}|original)s?(?![a-z])")
# The first words count inside others too. The rest would be found in such names as Swapna and Fakeha.
_ATTACK_WORD = re.compile(
    r"(?<!anti)(?<!anti[-_ ])(?:spoof|attack|replay|deepfake|faceswap"
    rf"|(?<![a-z])(?:{'|'.join(_ATTACK_NAMES)})(?:s|p?e?d|p?ing|outs?)?(?![a-z]))"
)
_NOT_LIVE = re.compile(r"fake|(?<!s)print|mask|screen|swap|depth|infrared|(?<![a-z])ir(?![a-z])")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


def kind_of(word: str) -> Kind | None:
    """The kind that a label or a method's name stands for, if it is a known one."""
    word = re.sub(r"[\s_]+", "-", word.casefold())
    return KIND_OF.get(word)


def attack_word(name: str) -> str:
    """A word of a file's or folder's name that speaks of an attack, or an empty string."""
    found = _ATTACK_WORD.search(_spaced(name))
    return found[0] if found else ""


def not_live_word(name: str, subject: str) -> str:
    """Any sign of an attack or of another sensor than a colour camera, in a name of this person's clip."""
    rest = _spaced(name)
    if subject:
        rest = re.sub(rf"(?<![a-z]){re.escape(_spaced(subject))}(?![a-z])", " ", rest)
    found = _NOT_LIVE.search(rest) or _ATTACK_WORD.search(rest)
    return found[0] if found else ""


def suggests_attack(path: str) -> bool | None:
    """What the innermost telling name of a path says: True for an attack, False for live, else None."""
    for name in reversed(path.split("/")):
        if (said := _name_suggests_attack(name)) is not None:
            return said
    return None


@lru_cache(4096)
def _name_suggests_attack(name: str) -> bool | None:
    attack = bool(attack_word(name))
    return None if attack == bool(_LIVE_WORD.search(_spaced(name))) else attack


def _spaced(name: str) -> str:
    return _CAMEL_CASE.sub(" ", name).lower()
