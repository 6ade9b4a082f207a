"""Weaknesses, and the campaigns to fix them."""

from pawl.views import changes, initiative, weaknesses
from pawl.web.api.routing import api_router
from pawl.web.service import Agent

router = api_router()


@router.get("/weaknesses")
def list_weaknesses(agent: Agent, dismissed: bool = False) -> list[changes.Weakness]:
    """The most worth fixing first."""
    return [*weaknesses.ranked(agent.store, agent.settings, dismissed)]


@router.post("/weaknesses/{weakness}/fix", status_code=202)
async def fix_weakness(agent: Agent, weakness: str) -> initiative.Campaign:
    """As `pawl improve --weakness ID --no-wait`."""
    return initiative.campaign(await agent.initiative.fix(weakness))


@router.post("/weaknesses/{weakness}/dismiss", status_code=204)
def dismiss_weakness(agent: Agent, weakness: str) -> None:
    agent.initiative.dismiss(weakness)


@router.post("/weaknesses/{weakness}/restore", status_code=204)
def restore_weakness(agent: Agent, weakness: str) -> None:
    agent.initiative.restore(weakness)


@router.get("/campaigns/{campaign}")
def get_campaign(agent: Agent, campaign: str) -> initiative.Campaign:
    return initiative.campaign(agent.initiative.campaign(campaign))


@router.post("/campaigns/{campaign}/stop")
async def stop_campaign(agent: Agent, campaign: str) -> initiative.Campaign:
    """A change in hand that has not passed the gate is cancelled."""
    return initiative.campaign(await agent.initiative.stop(campaign))
