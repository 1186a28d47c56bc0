"""Loading a CLIP in transformers' or open_clip's format, and running its two encoders with prompts put in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from uniattack_data.core.errors import BuildError
from uniattack_data.detectors.models._open_clip import open_clip_config, open_clip_weights
from uniattack_data.weights.hub import using_the_hub

# Only these are taken from a checkpoint: other keys of a configuration can name code to fetch.
SHAPE_KEYS = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "hidden_act"),
    *("layer_norm_eps", "vocab_size", "max_position_embeddings", "image_size", "patch_size"),
)
TOWERS = ("text_config", "vision_config")


def load_clip(
    name: str, pretrained: bool, texts: Sequence[str], setting: str = "clip"
) -> tuple[Any, dict[str, Any]]:
    """Return the model, and a config with its shape, its preprocessing and the tokens of `texts`."""
    place = str(Path(name).expanduser()) if name.startswith("~") else name
    try:
        with _quietly(), using_the_hub():
            from_open_clip = open_clip_config(place)
            config = {"mean": OPENAI_CLIP_MEAN, "std": OPENAI_CLIP_STD}
            config |= from_open_clip or _transformers_config(place)
            tokens = transformers.CLIPTokenizer.from_pretrained(place)(list(texts))["input_ids"]
            if len(set(map(tuple, tokens))) < len(texts):  # transformers makes up an empty tokenizer
                raise BuildError(f"The CLIP {name} lacks its tokenizer's files.")
            config["tokens"] = dict(zip(texts, tokens, strict=True))
            if not pretrained:
                return empty_clip(config), config
            clip, loading = transformers.CLIPModel.from_pretrained(
                None if from_open_clip else place,
                config=_clip_config(config),
                state_dict=open_clip_weights(place) if from_open_clip else None,
                dtype=torch.float32,
                attn_implementation="sdpa",
                output_loading_info=True,
            )
    except (OSError, ValueError, RuntimeError, LookupError, TypeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise BuildError(
            f"The CLIP {name} could not be loaded ({cause}): give --set {setting}=FOLDER."
        ) from error
    if loading["missing_keys"]:
        raise BuildError(f"The weights of the CLIP {name} lack {min(loading['missing_keys'])}.")
    return clip, config


def empty_clip(config: dict[str, Any]) -> Any:
    with _quietly():
        return transformers.AutoModel.from_config(_clip_config(config), attn_implementation="sdpa")


def padded_tokens(config: dict[str, Any], texts: Sequence[str]) -> tuple[Tensor, Tensor]:
    """The tokens of texts that `load_clip` was given, and where each text ends."""
    tokens = [torch.tensor(config["tokens"][text]) for text in texts]
    return pad_sequence(tokens, batch_first=True), torch.tensor([len(row) - 1 for row in tokens])


def encode_texts(clip: Any, tokens: Tensor, ends: Tensor, context: Tensor | None = None) -> Tensor:
    """Unit features of padded `tokens` that end at `ends`. `context` goes in after the start token."""
    model = clip.text_model
    words = model.embeddings.token_embedding(tokens)
    if context is not None:
        words = torch.cat([words[:, :1], context.expand(len(words), -1, -1), words[:, 1:]], 1)
        ends = ends + len(context)
    length = words.shape[1]
    causal = words.new_full((length, length), -torch.inf).triu(1).expand(len(words), 1, -1, -1)
    states = model.encoder(inputs_embeds=model.embeddings(inputs_embeds=words), attention_mask=causal)[0]
    last = states.take_along_dim(ends[:, None, None], 1)[:, 0]
    return functional.normalize(clip.text_projection(model.final_layer_norm(last)).float(), dim=-1)


def encode_images(clip: Any, images: Tensor, prompts: Tensor | None = None) -> Tensor:
    """Unit features of `images`. `prompts` follow the patches, and have no position."""
    model = clip.vision_model
    patches = model.embeddings(images)
    if prompts is not None:
        patches = torch.cat([patches, prompts.expand(len(patches), -1, -1)], 1)
    states = model.encoder(inputs_embeds=model.pre_layrnorm(patches))[0]
    return functional.normalize(clip.visual_projection(model.post_layernorm(states[:, 0])).float(), dim=-1)


def _shape(config: dict[str, Any]) -> dict[str, Any]:
    return {key: config[key] for key in SHAPE_KEYS if key in config}


def _clip_config(config: dict[str, Any]) -> Any:
    shapes = {tower: _shape(config[tower]) for tower in TOWERS}
    return transformers.CLIPConfig(**shapes, projection_dim=config["projection_dim"])


def _transformers_config(place: str) -> dict[str, Any]:
    config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
    if config.model_type != "clip":
        raise BuildError(f"{place} is a {config.model_type} model, not a CLIP.")
    stated = {}
    with suppress(OSError):
        stated, _ = transformers.ImageProcessingMixin.get_image_processor_dict(place)
    return (
        {tower: _shape(getattr(config, tower).to_dict()) for tower in TOWERS}
        | {"projection_dim": config.projection_dim}
        | {name: stated[f"image_{name}"] for name in ("mean", "std") if f"image_{name}" in stated}
    )


@contextmanager
def _quietly() -> Iterator[None]:
    log = transformers.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()
