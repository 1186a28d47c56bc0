"""How a detector is trained, whichever it is. Every field goes into the run's key."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from uniattack_data.core.errors import BuildError
from uniattack_data.core.options import OneOrMany, Section

DEFAULT_RECIPE: TrainingRecipe = "paired"
PAIRED_BPCER = 0.1

TrainingRecipe = Literal["paired", "plain", "robust"]
RecipePart = Literal["camera", "backdrops", "controls", "swaps"]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Schedule(Section, frozen=True):
    """What all the runs of one comparison share."""

    epochs: int = Field(5, ge=1, description="Passes over the training rows, at most.")
    patience: int = Field(5, ge=1, description="Stop after this many epochs with no gain on dev.")
    batch_size: int = Field(16, ge=2, description="Crops a step on each device; half are live.")
    pretrained: bool = Field(True, description="Start from the model's published weights.")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = Field(
        "auto", description="auto, fp32, bf16 or fp16."
    )
    without: OneOrMany[RecipePart] = Field(
        [], description="Leave camera, backdrops, controls or swaps out of the paired recipe."
    )
    max_bpcer: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The largest share of dev's live crops to flag. [default: 0.1 if paired, else 1]",
    )


class TrainOptions(Schedule, frozen=True):
    recipe: TrainingRecipe = Field(
        DEFAULT_RECIPE,
        description="paired (with a random camera), plain as in the paper, or robust.",
    )
    seed: Seed = Field(0, description="Decides the order and new layers.")

    @property
    def bpcer_limit(self) -> float:
        """The camera hides some deepfakes, so at the equal error point many live faces would be flagged."""
        default = PAIRED_BPCER if self.recipe == "paired" else 1.0
        return default if self.max_bpcer is None else self.max_bpcer

    def uses(self, part: RecipePart) -> bool:
        return self.recipe == "paired" and part not in self.without

    @model_validator(mode="after")
    def _batch_holds_clues(self) -> Self:
        if self.recipe == "robust" and self.batch_size < 4:
            raise BuildError("The robust recipe needs a batch size of at least 4.")
        return self
