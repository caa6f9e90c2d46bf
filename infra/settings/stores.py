"""Where data lives, and where the first start downloads from."""

from pathlib import Path

import platformdirs
from pydantic import AliasChoices, BaseModel, Field, SecretStr

from .models import BaseUrl

OWN_DATA_DIR = Path(".scrubjay")


def _default_data_dir() -> Path:
    return OWN_DATA_DIR.absolute() if OWN_DATA_DIR.is_dir() else platformdirs.user_data_path("scrubjay")


class MirrorSettings(BaseModel):
    conda_mirror: BaseUrl | None = Field(
        default=None, repr=False, description="The address of a mirror's conda-forge channel, for Postgres and Redis."
    )
    huggingface_mirror: BaseUrl | None = Field(
        default=None,
        repr=False,
        validation_alias=AliasChoices("SCRUBJAY_HUGGINGFACE_MIRROR", "HF_ENDPOINT"),
        description="A mirror of Hugging Face, for the embedding model and the local model.",
    )


class StoreSettings(MirrorSettings):
    data_dir: Path = Field(default_factory=_default_data_dir, description="Data of the embedded services.")
    postgres_url: SecretStr | None = Field(default=None, description="An external Postgres. Embedded if unset.")
    postgres_direct_url: SecretStr | None = Field(
        default=None, description="The same database without its transaction pooler, for migrations."
    )
    postgres_pool_size: int = Field(
        default=10, ge=1, description="Connections that one node uses for requests and runs."
    )
    redis_url: SecretStr | None = Field(default=None, description="An external Redis. Embedded if unset.")
    chroma_url: str | None = Field(default=None, description="An external Chroma server. Embedded if unset.")
    cold_after_days: int = Field(
        default=90, ge=1, le=36_500, description="Days for which facts and episodes stay in Chroma. Recall keeps them."
    )
    local: str | None = Field(
        default=None,
        description="Run the chat model on llama.cpp: a GGUF file, a Hugging Face OWNER/REPO[:QUANT] or `default`.",
    )
