"""The client for Hugging Face or a mirror of it."""

from huggingface_hub import HfApi, constants


def open_hub(mirror: str | None) -> HfApi:
    if mirror:
        # Mirrors pass on the headers that would send the client to Hugging Face's own storage for each large file.
        constants.HF_HUB_DISABLE_XET = True
    return HfApi(endpoint=mirror)
