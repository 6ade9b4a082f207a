"""The `limits` section: how much one turn may use. Pawl enforces these, and a harness cannot raise them."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from sandbox.protocol import Limit, Limits

LOOP_OUTPUT_BYTES = 32_000_000
"""Model requests travel on the loop's standard output, so it needs more room than a tool."""


class Ceilings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True):
    rounds: PositiveInt = Field(default=120, description="The most rounds in one turn.")
    rounds_without_progress: PositiveInt = Field(
        default=12, description="A turn ends after this many rounds in a row that bring nothing new."
    )
    calls_per_round: PositiveInt = Field(
        default=200, description="The most calls that the harness may make in one round."
    )
    turn_tokens: PositiveInt = Field(
        default=4_000_000,
        description="The most tokens in one turn. Each round counts its whole prompt again, cached or not.",
    )
    turn_usd: PositiveFloat = Field(
        default=2.0, description="No further call starts once a turn has cost this many dollars."
    )
    turn_seconds: PositiveFloat = Field(
        default=1800,
        description="One turn's time in model and tool calls. Time for which Pawl was down does not count.",
    )
    loop_seconds: PositiveFloat = Field(
        default=10, description="The harness's own computing time in one round."
    )
    tool_seconds: PositiveFloat = Field(default=20, description="The time for one call of a harness tool.")
    shell_seconds: PositiveFloat = Field(default=60, description="The time for one call of `shell`.")
    tool_result_chars: PositiveInt = Field(
        default=8000,
        description="How much of a tool's result the model is shown. The record keeps all of it.",
    )
    memory_mb: PositiveInt = Field(default=512, description="The memory of one sandbox.")
    processes: PositiveInt = Field(default=64, description="The most processes in one sandbox.")
    disk_mb: PositiveInt = Field(default=256, description="How much one sandbox may write.")
    output_bytes: PositiveInt = Field(default=10_000_000, description="How much one sandbox may print.")

    def limits(self, seconds: float, output_bytes: int | None = None) -> Limits:
        return Limits(
            seconds, self.memory_mb, self.processes, self.disk_mb, output_bytes or self.output_bytes
        )


class CeilingReached(Exception):
    def __init__(self, setting: str, value: float, remedy: str = "Ask for less at once") -> None:
        super().__init__(
            f"The turn reached its ceiling, `limits.{setting}` = {value:,.10g}. {remedy}, or raise that setting."
        )


def overran(limit: Limit, limits: Limits) -> str:
    """Completes a sentence whose subject is the program that was killed."""
    return {
        "time": f"was stopped after {limits.seconds:,.10g} seconds",
        "memory": f"was stopped for using more than {limits.memory_mb:,} MB of memory",
        "processes": f"was stopped for starting more than {limits.processes:,} processes",
        "disk": f"was stopped for writing more than {limits.disk_mb:,} MB",
        "output": f"was stopped for more than {limits.output_bytes:,} bytes of output",
    }[limit]
