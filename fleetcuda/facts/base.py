"""What all facts are made of."""

from pydantic import BaseModel, ConfigDict


class CannotTellError(Exception):
    """The facts do not answer a question, so whatever asked it must stay silent."""


class Fact(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Gap(Fact):
    """Something that the survey should have seen and did not. It makes the target `incomplete`."""

    section: str
    reason: str
