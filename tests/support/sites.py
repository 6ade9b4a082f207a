"""Calling built-in tools as a turn would."""

from dataclasses import replace
from types import SimpleNamespace

from pawl.agent.context import ToolContext
from pawl.agent.tools.builtin import live_builtins
from pawl.agent.tools.output import ToolOutput
from pawl.base.errors import BadInput


class Hands:
    """The tools of a live turn of the owner's, each as a method."""

    def __init__(self, site):
        self.site = site

    @classmethod
    def live(cls, runtime):
        store = runtime.store
        return cls(
            ToolContext(runtime, store.incumbent(), store.workspaces.live(), control=SimpleNamespace())
        )

    def but(self, **changes):
        return Hands(replace(self.site, **changes))

    def __getattr__(self, name):
        [tool] = (each for each in live_builtins(self.site.store) if each.signature.name == name)

        async def call(**given):
            try:
                return await tool.run(self.site, tool.signature.bind(given))
            except BadInput as error:
                return ToolOutput(str(error), is_error=True)

        return call
