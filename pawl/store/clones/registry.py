"""The registry of an agent's family: its ancestors, and the clones that were made of it."""

import re
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from pawl.base.errors import BadInput
from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents
from pawl.store.record.chain import Record
from pawl.store.record.events.family import FamilyEvent, RelativeFound

STREAM = "family"
_OWN = "own"

Maker = Literal["owner", "agent"]


class Relative(BaseModel, frozen=True):
    id: str
    name: str
    home: str = Field(description="Where it was last known to be.")
    version: str | None = Field(default=None, description="What it was cloned from. None for the first.")
    by: Maker | None = None
    made_at: AwareDatetime | None = None
    forgotten: bool = False


class Birth(BaseModel, frozen=True):
    itself: Relative
    ancestors: list[Relative] = Field(description="The parent first.")
    seal_key: str = Field(repr=False, description="The family's: it puts a case on one side for them all.")


class Unfinished(BaseModel, frozen=True):
    """A clone that is being made, or whose making was cut off by a crash."""

    home: str
    draft: str


def check_name(name: str) -> None:
    """Raises `BadInput` for a bad clone name. It becomes a folder's name, so it may hold no path characters."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,31}", name):
        raise BadInput("Name the clone with up to 32 lower-case letters, digits, - and _, such as `scout`.")


class CloneRegistry:
    def __init__(self, database: Database, record: Record) -> None:
        self._db, self._record = database, record
        self._birth = Documents(database, None, collections.BIRTH, Birth)
        self.clones = Documents(database, None, collections.CLONES, Relative)
        self.unfinished = Documents(database, None, collections.UNFINISHED_CLONES, Unfinished)

    def birth(self) -> Birth | None:
        """This agent's identity as a clone, and its ancestors. None unless it is a clone."""
        return self._birth.get(_OWN)

    def set_birth(self, birth: Birth) -> None:
        self._birth.put(_OWN, birth)

    def itself(self, agent_id: str, home: Path) -> Relative:
        """This agent as a `Relative`. One that is no clone is named after its home folder."""
        if birth := self.birth():
            return birth.itself.model_copy(update={"home": str(home)})
        return Relative(id=agent_id, name=home.name, home=str(home))

    def ancestors(self) -> list[Relative]:
        return birth.ancestors if (birth := self.birth()) else []

    def clone(self, name: str) -> Relative:
        if (found := (known := self.clones.all()).get(name)) is None:
            others = f"There are: {', '.join(known)}." if known else "`pawl clone` makes one."
            raise BadInput(f"This agent has no clone {name[:80]!r}. {others}")
        return found

    def name_of(self, agent_id: str) -> str | None:
        """The name of the clone with this id. None unless it is one of this agent's clones."""
        return next((each.name for each in self.clones.all().values() if each.id == agent_id), None)

    def homes(self) -> list[Path]:
        known = (*self.ancestors(), *self.clones.all().values())
        return [Path(each.home) for each in known if not each.forgotten]

    def relocate(self, relative: str, home: Path) -> bool:
        """Note where an ancestor or a clone is now. Returns whether `relative` is one."""

        def moved(each: Relative) -> Relative:
            return each.model_copy(update={"home": str(home), "forgotten": False})

        with self._db.transaction():
            birth, clones = self.birth(), self.clones.all().values()
            if clone := next((each for each in clones if each.id == relative), None):
                self.clones.put(clone.name, moved(clone))
            elif birth and relative in (each.id for each in birth.ancestors):
                ancestors = [moved(each) if each.id == relative else each for each in birth.ancestors]
                self.set_birth(birth.model_copy(update={"ancestors": ancestors}))
            else:
                return False
            self.note(RelativeFound(relative=relative))
        return True

    def note(self, event: FamilyEvent, key: str | None = None) -> None:
        self._record.publish(STREAM, event, key)
