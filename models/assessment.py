"""The result for one patient at one moment. Its JSON is what cards, `score --json` and the store hold."""

from datetime import datetime
from typing import Literal

import msgspec

from models.chart.chart import WardKind
from models.chart.skips import Skipped

Tier = Literal["unknown", "low", "intermediate", "high"]
TIERS: tuple[Tier, ...] = ("unknown", "low", "intermediate", "high")
UNKNOWN, LOW, INTERMEDIATE, HIGH = range(4)


class Value(msgspec.Struct, omit_defaults=True, kw_only=True):
    measure: str | None = None
    value: float
    unit: str = ""
    time: datetime
    comparator: Literal["<", ">"] | None = None
    note: str = ""
    """The drug or organism."""
    resource: str = ""
    derived: bool = False
    stale: bool = False
    """Past its shelf life, so no rule counts it."""


class ModelResult(msgspec.Struct, omit_defaults=True, kw_only=True):
    name: str
    tier: Tier | None = None
    value: float
    version: str | None = None
    leader: str | None = None
    sub_model: str | None = None
    met: list[str] = []
    lacking: list[str] = []


class Assessment(msgspec.Struct, omit_defaults=True, kw_only=True):
    patient: str
    at: datetime
    cohort: str | None = None
    tier: Tier
    critical: bool = False
    """High, and in shock: someone must come now."""
    probability: float | None = None
    contributing_model: str | None = None
    reason: str | None = None
    """Why the tier is unknown."""
    policy: str = ""
    """The version of the policy that gave the tier. A stored assessment may have none."""
    models: list[ModelResult] = []
    findings: list[Value] = []
    """The values that drive the contributing model."""
    missing: list[str] = []
    """What has no current value and could change the advice."""
    concerns: list[str] = []
    """Red flags, vasoactive drugs and failing organs. A new one breaks through a quiet period."""
    treated_at: datetime | None = None
    """When a blood culture had been drawn and an antibiotic started."""
    latest: dict[str, Value] = {}
    skipped: list[Skipped] = []
    gaps: list[str] = []
    """What a fault kept from us. With any, the tier is never `low`."""
    not_offered: list[str] = []
    """Parts of the record that the server never gives. Every card names them."""
    ward_kind: WardKind | None = msgspec.field(default=None, name="unit")
    ward: str = ""
    bed: str = ""
    stay: str = ""

    def rank(self) -> tuple[int, bool, float]:
        """Sorts the most urgent first. A patient who cannot be assessed comes before those who seem well."""
        urgency = ("high", "intermediate", "unknown", "low").index(self.tier)
        return urgency, not self.critical, -(self.probability or 0)

    def model(self, name: str | None) -> ModelResult | None:
        return next((result for result in self.models if result.name == name), None)
