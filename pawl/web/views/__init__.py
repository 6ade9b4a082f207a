"""What the pages show and the API returns.

These models are public, and apart from the stored ones so that those can change. A field is only ever added.
"""

from typing import Any, Self

from pydantic import BaseModel


class View(BaseModel, frozen=True, json_schema_serialization_defaults_required=True):
    @classmethod
    def from_fields(cls, source: object, /, **given: Any) -> Self:
        """Whatever is not `given` is the attribute of `source` with the same name."""
        copied = {name: getattr(source, name) for name in cls.model_fields.keys() - given.keys()}
        return cls.model_validate({**copied, **given}, from_attributes=True)
