"""Calling Hugging Face's hub, whether directly or through timm or transformers."""

from collections.abc import Iterator
from contextlib import contextmanager

from uniattack_data.core.process import errors_only

# In seconds. The hub's client overflows on an HF_HUB_ETAG_TIMEOUT that is meant as "for ever".
LONGEST_WAIT = 24 * 3600


@contextmanager
def using_the_hub() -> Iterator[None]:
    from huggingface_hub import constants

    asked = constants.HF_HUB_ETAG_TIMEOUT
    constants.HF_HUB_ETAG_TIMEOUT = min(asked, LONGEST_WAIT)
    try:
        with errors_only("huggingface_hub"):
            yield
    finally:
        constants.HF_HUB_ETAG_TIMEOUT = asked
