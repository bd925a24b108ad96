"""The base of all values that go into the store. Old rows must still load, so a new field needs a default."""

from pydantic import BaseModel, ConfigDict


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)
