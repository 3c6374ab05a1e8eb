"""Each cohort with its models in order: the policy's rules, and among them the fitted models that a site has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from models.criteria.kaiser import Kaiser
from models.criteria.rule import CardLine, Judge
from models.errors import InputError
from models.estimators.tree import EntropyTree
from models.fitted import Fitted
from models.pack import Pack
from models.policy.ages import Ages
from models.policy.limits import Limit
from models.policy.organs import FailingOrgans
from models.policy.table import CohortEntry, Policy, RuleEntry, shipped_policy


@dataclass(frozen=True)
class Model:
    """A rule, a fitted model, or a member of a fitted model's committee."""

    name: str
    label: str
    judge: Judge
    high: Limit | float | None = None
    """A fitted model's is the probability from which it gives the tier."""
    intermediate: Limit | float | None = None
    source: str = ""
    """Of a rule's limits."""
    critical: bool = False
    """Its `high` means shock."""
    on_card: bool = False
    """A card lists it even when it raises no tier."""
    red_flag: str = ""
    """What raises it, if it is one. An assessment lists a red flag only when it is raised."""
    suffix: str = ""
    """Follows the value in words."""
    needs: Sequence[str] = ()
    """What a card asks for when the model abstains."""
    card_line: CardLine | None = None
    fitted: Fitted | None = None
    member: bool = False
    """Of a committee."""
    has_path: bool = False
    """It is a decision tree, and what it reports as met is the path through it."""

    @property
    def pack(self) -> Pack | None:
        return self.fitted.pack if self.fitted else None

    @property
    def sets_tiers(self) -> bool:
        return self.high is not None or self.intermediate is not None


@dataclass(frozen=True)
class Cohort:
    name: str
    ages: Ages
    key_measures: Sequence[str]
    """A card says so when one of these has no current value."""
    failing_organs: FailingOrgans
    caution_outside_intensive_care: str
    models: Sequence[Model]
    """Of several that give the highest tier, the first is the contributing model."""
    policy: str
    """The version of the policy that it follows."""


def with_packs(
    packs: Sequence[Pack],
    calculator: Kaiser | None = None,
    high_from: Mapping[str, float] | None = None,
    *,
    policy: Policy | None = None,
) -> tuple[Cohort, ...]:
    """Every cohort, with its fitted models where the policy places them. A pack replaces an earlier one of its name."""
    policy, high_from = policy or shipped_policy(), high_from or {}
    by_name = {pack.manifest.name: Fitted(pack) for pack in packs}
    for name in high_from:
        if name not in by_name or by_name[name].pack.manifest.high is None:
            raise InputError(f"high_from: no fitted model named '{name}' gives the tier high")
    own_first = list(reversed(by_name.values()))  # a site's own packs are loaded after those that ship
    return tuple(
        Cohort(
            name=entry.name,
            ages=entry.ages,
            key_measures=entry.key_measures,
            failing_organs=entry.failing_organs,
            caution_outside_intensive_care=entry.caution_outside_intensive_care,
            models=_models(entry, own_first, calculator, high_from),
            policy=policy.version(high_from),
        )
        for entry in policy.cohorts
    )


def _models(
    cohort: CohortEntry, every_fitted: Sequence[Fitted], calculator: Kaiser | None, high_from: Mapping[str, float]
) -> tuple[Model, ...]:
    its_fitted = [fitted for fitted in every_fitted if cohort.name in fitted.pack.manifest.cohorts]
    fitted_models = [_fitted_model(fitted, high_from) for fitted in its_fitted]
    with_tiers = [model for model in fitted_models if model.intermediate is not None]
    without_tiers = [model for model in fitted_models if model.intermediate is None]
    return (
        *(_rule_model(entry, calculator) for entry in cohort.before_fitted),
        *with_tiers,
        *without_tiers,
        *(_rule_model(entry, calculator) for entry in cohort.after_fitted),
        *(member for fitted in its_fitted for member in _members(fitted)),
    )


def _rule_model(entry: RuleEntry, calculator: Kaiser | None) -> Model:
    rule = entry.rule
    return Model(
        name=entry.name,
        label=rule.label,
        judge=calculator if calculator and isinstance(rule.judge, Kaiser) else rule.judge,
        high=entry.high,
        intermediate=entry.intermediate,
        source=entry.source,
        critical=entry.critical,
        on_card=entry.on_card,
        red_flag=rule.red_flag,
        suffix=rule.suffix,
        needs=rule.needs,
        card_line=rule.card_line,
    )


def _fitted_model(fitted: Fitted, high_from: Mapping[str, float]) -> Model:
    manifest = fitted.pack.manifest
    high = high_from.get(manifest.name, manifest.high)
    return Model(manifest.name, manifest.label, fitted.judge, high, manifest.intermediate, fitted=fitted)


def _members(fitted: Fitted) -> list[Model]:
    estimators = dict(zip(fitted.committee.names_, fitted.committee.estimators_, strict=True))
    return [
        Model(
            name=name,
            label=f"member: {name.replace('_', ' ')}",
            judge=judge,
            member=True,
            has_path=isinstance(estimators[name], EntropyTree),
        )
        for name, judge in fitted.members().items()
    ]


COHORTS = with_packs([])
"""With their rules alone."""
