"""Activities that write cases, from the owner's complaints or from a small suite."""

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
    error_type: str | None = None


class Written(BaseModel, frozen=True):
    """How a request for cases ended. Its reason may quote a request, and so stays in the store."""

    state: State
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
        """Fulfil a request for cases. A retry reuses the model's recorded answers, so none is paid for twice."""
        return Written.of(await fulfil(self.runtime, ref.request))

    @activity.defn
    async def fail_cases(self, failure: CasesFailure) -> Written:
        store = self.runtime.store
        with store.db.transaction():
            reason = store.failures.in_words(failure.reason)
            request = Complaints(store).advance(failure.request, reason, state="failed")
            if request.state == "failed":
                store.campaigns.fail(request.id, failure.error_type, f"Wrote no cases. {request.reason}")
        return Written.of(request)
