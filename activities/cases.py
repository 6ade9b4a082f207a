"""Write cases: from the owner's complaints, or from a small suite."""

from dataclasses import dataclass

from pydantic import BaseModel
from temporalio import activity

from evals.writer.requests import fulfil
from pawl.agent.context import Runtime
from pawl.store.changes.complaints import CaseRequest, Complaints, State


class CasesRef(BaseModel, frozen=True):
    request: str


class CasesFailure(CasesRef, frozen=True):
    reason: str


class Written(BaseModel, frozen=True):
    """How a request for cases ended. It quotes no case."""

    state: State
    reason: str
    suite: str | None = None
    """Where a fix can be proved, if the state is `written`."""

    @classmethod
    def of(cls, request: CaseRequest) -> "Written":
        return cls.model_validate(request.model_dump(include=set(cls.model_fields)))


@dataclass(frozen=True)
class CaseActivities:
    runtime: Runtime

    @activity.defn
    async def write_cases(self, ref: CasesRef) -> Written:
        """A retry finds the model's answers in the request's stream, and pays for none twice."""
        return Written.of(await fulfil(self.runtime, ref.request))

    @activity.defn
    async def fail_cases(self, failure: CasesFailure) -> Written:
        complaints = Complaints(self.runtime.store)
        return Written.of(complaints.advance(failure.request, failure.reason, state="failed"))
