"""A live run of the demo, saved so that it can be replayed."""

from datetime import date
from pathlib import Path

from pydantic import BaseModel

from pawl.agent.models.replay import Responses
from pawl.agent.pins import Pins

SHIPPED = Path(__file__).with_name("recording.json")


class Recording(BaseModel, frozen=True):
    model: str
    recorded_on: date
    seconds: float
    case_seed: str
    split_key: str
    """The recorded home's key. With the seed, it makes a replay meet the same cases in the same order."""
    parallel: int
    context_tokens: int
    small: bool
    embedded: bool
    pins: Pins
    responses: Responses

    def save(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=1) + "\n")
