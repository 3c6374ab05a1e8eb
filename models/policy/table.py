"""Reads the tier table from `policy.toml`, which explains its own entries, and refuses one that makes no sense."""

import hashlib
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Annotated, Any

import msgspec

from models.chart.measures import MEASURES
from models.criteria.catalogue import rules
from models.criteria.rule import Rule
from models.errors import InputError
from models.policy.ages import Ages
from models.policy.limits import Limit, WrittenLimit
from models.policy.organs import FailingOrgans

FITTED = "fitted"
"""The entry that holds the place of a cohort's fitted models."""


class _WrittenModel(msgspec.Struct, forbid_unknown_fields=True):
    rule: str | None = None
    high: WrittenLimit | None = None
    intermediate: WrittenLimit | None = None
    critical: bool = False
    on_card: bool = False
    source: str = ""


class _WrittenCohort(msgspec.Struct, forbid_unknown_fields=True):
    ages: Ages
    key_measures: tuple[str, ...]
    failing_organs: FailingOrgans
    models: dict[str, Any]
    caution_outside_intensive_care: str = ""


class _WrittenPolicy(msgspec.Struct, forbid_unknown_fields=True):
    version: Annotated[str, msgspec.Meta(min_length=1)]
    cohorts: Annotated[dict[str, Any], msgspec.Meta(min_length=1)]


@dataclass(frozen=True)
class RuleEntry:
    name: str
    rule: Rule
    high: Limit | None
    intermediate: Limit | None
    critical: bool
    on_card: bool
    source: str


@dataclass(frozen=True)
class CohortEntry:
    name: str
    ages: Ages
    key_measures: tuple[str, ...]
    failing_organs: FailingOrgans
    caution_outside_intensive_care: str
    before_fitted: tuple[RuleEntry, ...]
    after_fitted: tuple[RuleEntry, ...]


@dataclass(frozen=True)
class Policy:
    cohorts: tuple[CohortEntry, ...]
    written: Mapping[str, Any]

    def version(self, high_from: Mapping[str, float]) -> str:
        """The stated version and a digest, which moves with any entry, with their order, and with `high_from`."""
        in_force = msgspec.json.encode([self.written, sorted(high_from.items())])
        return f"{self.written['version']}-{hashlib.sha256(in_force).hexdigest()[:8]}"


@cache
def shipped_policy() -> Policy:
    return read_policy(tomllib.loads((files("models.policy") / "policy.toml").read_text("utf-8")))


def read_policy(written: Mapping[str, Any]) -> Policy:
    """From parsed TOML. Raises InputError, with the name of the entry at fault."""
    with _entry("its top level"):
        cohorts = msgspec.convert(written, _WrittenPolicy).cohorts
    return Policy(tuple(_cohort(name, entries) for name, entries in cohorts.items()), written)


def _cohort(name: str, entries: object) -> CohortEntry:
    with _entry(f"cohorts.{name}"):
        cohort = msgspec.convert(entries, _WrittenCohort)
        for measure in cohort.key_measures:
            if measure not in MEASURES:
                raise ValueError(f"the key measure '{measure}' is not a measure")
    with _entry(f"cohorts.{name}.models.{FITTED}"):
        if FITTED not in cohort.models:
            raise ValueError("it is missing, so the cohort's fitted models have no place")
        if cohort.models[FITTED] != {}:
            raise ValueError("it must be empty, since a fitted model's limits are in its pack")

    listed = []
    for model, its_entries in cohort.models.items():
        if model != FITTED:
            with _entry(f"cohorts.{name}.models.{model}"):
                listed.append(_rule_entry(model, its_entries))
    place_of_fitted = list(cohort.models).index(FITTED)
    return CohortEntry(
        name=name,
        ages=cohort.ages,
        key_measures=cohort.key_measures,
        failing_organs=cohort.failing_organs,
        caution_outside_intensive_care=cohort.caution_outside_intensive_care,
        before_fitted=tuple(listed[:place_of_fitted]),
        after_fitted=tuple(listed[place_of_fitted:]),
    )


def _rule_entry(name: str, entries: object) -> RuleEntry:
    model = msgspec.convert(entries, _WrittenModel)
    rule = rules().get(model.rule or name)
    if rule is None:
        raise ValueError(f"no rule is named '{model.rule or name}'")
    high = None if model.high is None else Limit(model.high, rule)
    intermediate = None if model.intermediate is None else Limit(model.intermediate, rule)
    if isinstance(model.high, float) and isinstance(model.intermediate, float) and model.intermediate >= model.high:
        raise ValueError("`intermediate` must be lower than `high`")
    if model.critical and not high:
        raise ValueError("`critical` needs a limit for `high`")
    if (high or intermediate) and not model.source:
        raise ValueError("a limit needs a `source`")
    return RuleEntry(name, rule, high, intermediate, model.critical, model.on_card, model.source)


@contextmanager
def _entry(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"the policy, at {path}: {str(error).replace('`$.', '`')}") from None
