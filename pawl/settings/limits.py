"""How much one turn may use. The substrate enforces these; a harness cannot raise them."""

from pydantic import BaseModel, PositiveFloat, PositiveInt

from sandbox.protocol import Limit, Limits

LOOP_OUTPUT_BYTES = 32_000_000
"""Model requests travel on the loop's standard output, so it needs more room than a tool."""


class Ceilings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True):
    rounds: PositiveInt = 120
    rounds_without_progress: PositiveInt = 12
    calls_per_round: PositiveInt = 200
    turn_tokens: PositiveInt = 4_000_000
    """Each round counts its whole prompt again, cached or not."""
    turn_usd: PositiveFloat = 2.0
    turn_seconds: PositiveFloat = 1800
    """Spent in model and tool calls. Time for which Pawl was down does not count."""
    loop_seconds: PositiveFloat = 10
    """The harness's own computing time in one round."""
    tool_seconds: PositiveFloat = 20
    shell_seconds: PositiveFloat = 60
    tool_result_chars: PositiveInt = 8000
    memory_mb: PositiveInt = 512
    processes: PositiveInt = 64
    disk_mb: PositiveInt = 256
    output_bytes: PositiveInt = 10_000_000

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
