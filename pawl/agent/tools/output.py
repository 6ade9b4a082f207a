"""What a tool call gives back."""

from dataclasses import dataclass

from pawl.store.record.events.turns import ToolFailure


@dataclass(frozen=True)
class ToolOutput:
    content: str
    is_error: bool = False
    broke_limit: bool = False
    ran: bool = True
    failure: ToolFailure | None = None
    exit_code: int | None = None
    """Set if a command ran and exited with an error."""
    media: tuple[bytes, ...] = ()
    """Pictures and PDFs from an MCP server, which are still to be decoded."""
    encoding: str | None = None
    """That of a file which was read, if it had to be found and is not UTF-8."""
