"""What a model must show to give a tier. A limit is data, so it can be checked and printed as well as applied."""

from collections.abc import Callable
from functools import reduce
from typing import Annotated, Literal

import msgspec
import numpy as np

from models.chart.snapshot import Snapshot
from models.criteria.rule import Rule
from models.features.bedside import suspected_infection
from models.opinion import Opinion, Rows, Sign

CONDITIONS: dict[str, Callable[[Snapshot], Sign]] = {"suspected infection": suspected_infection}
"""What a limit can ask for under `with`. One that is unknown does not hold."""

Number = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class Requirement(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One way to reach a tier. All that it names must hold."""

    from_value: Number | None = msgspec.field(default=None, name="from")
    signs: dict[str, Annotated[int, msgspec.Meta(ge=1)]] = {}
    conditions: tuple[str, ...] = msgspec.field(default=(), name="with")

    def __post_init__(self) -> None:
        if self.from_value is None and not self.signs:
            raise ValueError("give `from` or `signs`")
        for condition in self.conditions:
            if condition not in CONDITIONS:
                raise ValueError(f"'{condition}' is not one of the conditions: {', '.join(CONDITIONS)}")

    def holds(self, rule: Rule, snapshot: Snapshot, opinion: Opinion) -> Rows:
        parts: list[Rows] = []
        if self.from_value is not None:
            parts.append(opinion.value >= self.from_value)
        for kind, fewest in self.signs.items():
            parts.append(rule.counts[kind](snapshot) >= fewest)
        for condition in self.conditions:
            parts.append(CONDITIONS[condition](snapshot).points == 1)
        return reduce(np.logical_and, parts)

    def in_words(self, rule: Rule) -> str:
        asked = []
        if self.from_value is not None:
            asked.append(f"from {self.from_value:g}{rule.suffix}")
        if self.signs:
            numbers = " and ".join(f"{fewest} {kind}" for kind, fewest in self.signs.items())
            asked.append(f"{numbers} {'sign' if sum(self.signs.values()) == 1 else 'signs'}")
        return " with ".join([*asked, *self.conditions])


WrittenLimit = Number | Literal["when met"] | Requirement | Annotated[list[Requirement], msgspec.Meta(min_length=1)]
"""The forms that a limit takes in the policy."""


class Limit:
    """A written limit, joined to its rule. Raises ValueError if the rule cannot answer it."""

    def __init__(self, written: WrittenLimit, rule: Rule) -> None:
        self.rule = rule
        self.when_met = written == "when met"
        self.requirements: list[Requirement] = []
        """Any one is enough."""
        if isinstance(written, list):
            self.requirements = written
        elif isinstance(written, Requirement):
            self.requirements = [written]
        elif not isinstance(written, str):
            self.requirements = [Requirement(from_value=written)]
        self._check()

    def reached(self, snapshot: Snapshot, opinion: Opinion) -> Rows:
        if self.when_met:
            return self.rule.met(snapshot) if self.rule.met else opinion.value >= 1
        ways = [requirement.holds(self.rule, snapshot, opinion) for requirement in self.requirements]
        return reduce(np.logical_or, ways)

    def in_words(self) -> str:
        if self.when_met:
            return "when raised" if self.rule.red_flag else "when met"
        return ", or ".join(requirement.in_words(self.rule) for requirement in self.requirements)

    def _check(self) -> None:
        rule = self.rule
        if self.when_met and not (rule.red_flag or rule.met):
            raise ValueError(f"{rule.name} is a score, so give the value from which it counts")
        for requirement in self.requirements:
            if rule.red_flag and requirement.from_value != 1:
                raise ValueError(f'{rule.name} is a red flag, whose value is at most 1: write "when met"')
            for kind in requirement.signs:
                if kind not in rule.counts:
                    raise ValueError(f"{rule.name} does not count {kind} signs")
