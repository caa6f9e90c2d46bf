"""What the clients send. They add fields from one version to the next, so an unknown one is ignored."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ...infra.errors import Refusal
from ...infra.messages import MemoryMode
from ...infra.validation import FailsFast
from ...memory.archive import Zone
from ..bodies import check_numbers
from ..identity import MAX_ID_LENGTH

Json = dict[str, Any]
FreeJson = Annotated[Json, AfterValidator(check_numbers)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
Limit = Annotated[int, Field(ge=1, le=1000)]
Offset = Annotated[int, Field(ge=0, lt=2**31)]


def not_implemented(what: str) -> Refusal:
    return Refusal("not_implemented", f"{what} is outside the part of LangGraph's API that Scrubjay serves.")


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def check_new_thread_id(thread_id: str) -> str:
    if "/" in thread_id:
        raise Refusal("invalid_request", "A new thread's id cannot hold a slash.")
    return thread_id


class Lenient(FailsFast):
    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given

    def refuse(self, *fields: str) -> None:
        """For options that would change the result, and so must not be dropped in silence."""
        for name in fields:
            if getattr(self, name):
                raise not_implemented(f"The option `{name}`")


class Checkpoint(Lenient):
    checkpoint_id: Id | None = None
    checkpoint_ns: str = ""
    thread_id: Any = None
    # Our own mark on the checkpoint that was the thread's last when the client read it.
    latest: bool = False


class Configurable(Lenient):
    timezone: Zone | None = None
    memory: MemoryMode | None = None
    checkpoint_id: Id | None = None
    # What a graph that holds a `RemoteGraph` was resumed with, by the interrupt's id.
    resumed_with: Json = Field(default={}, alias="__pregel_resume_map")


class Config(Lenient):
    configurable: Configurable = Configurable()


class Command(FailsFast):
    resume: Any = None
    update: Any = None
    goto: Any = None


class RunBody(Lenient):
    # A decision needs none.
    assistant_id: Id | None = None
    input: FreeJson = Field(default={})
    command: Command | None = None
    config: Config = Config()
    context: Json | None = None
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: Id | None = None
    stream_mode: Annotated[list[str], BeforeValidator(as_list), Field(max_length=20)] = Field(default=[])
    multitask_strategy: Literal["enqueue", "reject", "interrupt", "rollback"] = "enqueue"
    if_not_exists: Literal["create", "reject"] = "reject"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    interrupt_before: Any = None
    interrupt_after: Any = None
    webhook: Any = None
    after_seconds: Any = None
    on_completion: Any = None

    @property
    def goes_back_to(self) -> str | None:
        # An old `useStream` sends the last checkpoint that it has read with every message, without its `thread_id`.
        # That is no edit, though the thread may have gone on since: with a stopped turn, or in another tab.
        if self.checkpoint.latest and self.checkpoint.thread_id is None:
            return None
        return self.checkpoint.checkpoint_id or self.checkpoint_id or self.config.configurable.checkpoint_id
