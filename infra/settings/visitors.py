"""Anonymous visitors and their limits."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class _Limits(BaseModel):
    # A misspelt limit must not leave the default in force.
    model_config = ConfigDict(extra="forbid", frozen=True)


class EachVisitor(_Limits):
    # From one network address.
    new_per_hour: PositiveInt = 60
    requests_per_minute: PositiveInt = 240
    bytes_per_day: PositiveInt = 5_000_000
    upload_bytes_per_day: PositiveInt = 100_000_000
    runs_per_minute: PositiveInt = 15
    runs_per_day: PositiveInt = 100
    runs_at_once: PositiveInt = 2
    tokens_per_day: PositiveInt = 200_000
    staff_requests_per_day: PositiveInt = 10
    streams: PositiveInt = 5


class AllVisitors(_Limits):
    new_per_hour: PositiveInt = 1000
    requests_per_minute: PositiveInt = 6000
    bytes_per_day: PositiveInt = 100_000_000
    upload_bytes_per_day: PositiveInt = 5_000_000_000
    runs_per_minute: PositiveInt = 300
    runs_per_day: PositiveInt = 5000
    runs_at_once: PositiveInt = 50
    tokens_per_day: PositiveInt = 5_000_000
    staff_requests_per_day: PositiveInt = 300
    streams: PositiveInt = 500


class VisitorSettings(BaseModel):
    visitors: bool = Field(default=False, description="Whether anonymous visitors get tokens.")
    visitor_days: int = Field(
        default=30, ge=1, le=3650, description="Days after their last message until a visitor is erased."
    )
    visitor_message_chars: int = Field(default=4000, ge=1, description="The longest message of a visitor.")
    each_visitor: EachVisitor = Field(default=EachVisitor(), description="The limits of one visitor.")
    visitor_network_share: float = Field(
        default=0.1, gt=0, le=1, description="The part of each daily `all_visitors` limit that one network may use."
    )
    all_visitors: AllVisitors = Field(default=AllVisitors(), description="The limits of all visitors together.")
