"""Saves the built-in tools' descriptions with a recording, and restores them for its replay."""

from collections.abc import Iterable
from dataclasses import replace

from pawl.agent.context import Tool
from pawl.agent.pins import PinnedTool


def pinned(tools: Iterable[Tool]) -> list[PinnedTool]:
    return [PinnedTool(spec=each.signature.spec, group=each.group, indexed=each.indexed) for each in tools]


def as_described(tools: Iterable[Tool], pins: Iterable[PinnedTool]) -> list[Tool]:
    """Today's code under the recorded descriptions, in their order. A tool that came later is left out."""
    today = {tool.signature.name: tool for tool in tools}
    return [
        replace(
            tool,
            signature=replace(tool.signature, description=pin.spec.description, schema=pin.spec.input_schema),
            group=pin.group,
            indexed=pin.indexed,
        )
        for pin in pins
        if (tool := today.get(pin.spec.name))
    ]
