"""The agent's status for the pages and the API: health, spend, error budget, notices and waiting tool calls."""

from pydantic import AwareDatetime, Field

from evals.gate.budget import share_used, threshold
from evals.gate.evidence import fewest_cases
from evals.trial import lifetime
from pawl.settings.loading import Settings
from pawl.settings.spend import PURPOSES
from pawl.store.conversations import actions
from pawl.store.processes import is_ready, running
from pawl.store.record.events import OwnerTold
from pawl.store.spend.ledger import today
from pawl.store.store import Store
from pawl.views import ForPages, View
from pawl.views.text.status import NOTICES_SHOWN, hearing_problem
from workers.doctor import model_problem


class Action(View):
    """A tool call that waits for the owner."""

    id: str
    conversation: str
    turn: str = Field(description="The turn that asked or, once it is decided, the one that follows it up.")
    person: str
    call: str = Field(description="Whole, with every invisible character spelled out.")
    digest: str


class Allowance(View):
    spent_usd: float
    cap_usd: float


class ErrorBudget(View):
    alpha: float = Field(description="The most, in expectation, of the `better` verdicts that are false.")
    trials: int
    better: int
    share_used: float
    next_threshold: float
    fewest_wins: ForPages[int] = Field(description="That could prove the next change better.")


class Notice(View):
    at: AwareDatetime
    text: str


class Readiness(View):
    health: dict[str, bool] = Field(description="Whether each process is ready.")
    model_problem: str | None = Field(description="What is certain to stop every model call, such as no key.")
    hearing_problem: str | None = Field(description="Why the owner's messages are not being read for rules.")


class Status(Readiness):
    version: str
    model: str
    paused: bool
    initiative: bool = Field(description="Whether it improves itself unasked.")
    temporal_ui: str | None
    unanswered: int = Field(description="Messages that wait for a reply.")
    spend: Allowance = Field(description="Today's, by UTC.")
    spend_by_purpose: ForPages[dict[str, Allowance]]
    error_budget: ErrorBudget
    notices: list[Notice] = Field(description="The latest, newest first.")


def action(found: actions.Action) -> Action:
    return Action.from_fields(found, person=found.sender.person)


def pending_actions(store: Store) -> list[Action]:
    return [action(each) for each in actions.Actions(store).pending()]


def readiness(store: Store, settings: Settings) -> Readiness:
    services = running(store.home)
    processes = services.by_name if services else {}
    return Readiness(
        health={
            "guardian": bool(services and services.guardian.alive),
            **{name: is_ready(store.home, service) for name, service in processes.items()},
        },
        model_problem=model_problem(settings),
        hearing_problem=hearing_problem(store),
    )


def status(store: Store, settings: Settings) -> Status:
    services, spent = running(store.home), store.spend.by("purpose", today())
    caps = store.spend.own(settings.spend)
    ledger = lifetime.current(store, settings.gate.thorough)
    needed = threshold(ledger.alpha, ledger.trials + 1, ledger.better, ledger.thorough)
    return Status(
        **dict(readiness(store, settings)),
        version=store.incumbent(),
        model=services.model if services else settings.model,
        paused=store.controls.paused(),
        initiative=store.campaigns.orders().on,
        temporal_ui=services.temporal_ui if services else None,
        unanswered=len(store.turns.unanswered()),
        spend=Allowance(spent_usd=store.spend.today_usd(), cap_usd=caps.daily_usd),
        spend_by_purpose={
            purpose: Allowance(spent_usd=spent.get(purpose, 0), cap_usd=caps.daily_cap(purpose))
            for purpose in PURPOSES
        },
        error_budget=ErrorBudget.from_fields(
            ledger,
            share_used=share_used(ledger.trials),
            next_threshold=needed,
            fewest_wins=fewest_cases(needed),
        ),
        notices=[
            Notice(at=event.at, text=event.payload.text)
            for event in reversed(store.notices.latest(NOTICES_SHOWN))
            if isinstance(event.payload, OwnerTold)
        ],
    )
