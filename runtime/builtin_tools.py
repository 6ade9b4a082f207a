"""The tools that Pawl itself offers. Both lists must look the same, or a harness could tell a test from use."""

from runtime import change_tools, guardian_tool
from runtime.context import Control, Tool
from runtime.tools import SHELL


def live_builtins(control: Control) -> list[Tool]:
    return [SHELL, *change_tools.live_tools(control), guardian_tool.live_tool()]


def episode_builtins() -> list[Tool]:
    """They answer as they would for a new agent, and have no effect outside the episode."""
    return [SHELL, *change_tools.episode_tools(), guardian_tool.episode_tool()]
