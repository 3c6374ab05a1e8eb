"""A site's own codes, units, answers and wards, from one TOML file."""

import tomllib
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from models.chart.chart import WardKind
from models.errors import InputError


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class SiteCode(_Strict):
    measure: str
    """The name of a measure or a drug, or `ignore`."""
    unit: str | None = None
    """For values that arrive without one."""
    carbohydrate: float | None = Field(None, gt=0, le=100)
    """Of a feed, in grams per 100 mL."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"measure": given} if isinstance(given, str) else given


class SiteFile(_Strict):
    timezone: ZoneInfo | None = None
    codes: dict[str, SiteCode] = {}
    units: dict[str, str] = {}
    answers: dict[str, float] = {}
    locations: dict[str, WardKind] = {}

    @classmethod
    def read(cls, path: Path) -> "SiteFile":
        try:
            return cls.model_validate(read_toml(path))
        except ValidationError as error:
            raise InputError(f"{path}: {first_problem(error)}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: a TOML file must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def first_problem(error: ValidationError) -> str:
    """Without the value, which may be a secret."""
    problem = error.errors()[0]
    where = ".".join(str(step) for step in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "no such setting"
    return f"{where}: {message}" if where else message
