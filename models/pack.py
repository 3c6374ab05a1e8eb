"""A pack is a fitted model in a folder: `manifest.json`, `model.skops` and `MODEL_CARD.md`.

Its version is a digest of the whole manifest, which holds the digest of the model. So one version means one set of
results, and a pack that was changed by hand is refused.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED

import msgspec
import numpy as np
import skops.io

from models.errors import InputError
from models.estimators.committee import Committee
from models.features import infants
from models.features.adult import ADULT
from models.features.bacteraemia import BACTERAEMIA
from models.features.bloodstream import BLOODSTREAM
from models.features.feature_set import FeatureSet

FORMAT = 2
_CHECKED_FROM_FORMAT = 2
"""The version of a pack in format 1 cannot be worked out again from its files."""
SHIPPED = Path(__file__).parent / "packs"
FEATURE_SETS = {
    "adult": ADULT,
    "bacteraemia": BACTERAEMIA,
    "young-infant": infants.YOUNG_INFANT,
    "newborn-early-onset": infants.EARLY_ONSET,
    "neonatal-late-onset": infants.LATE_ONSET,
    "paediatric-bloodstream": BLOODSTREAM,
}
# Stored packs name these classes, so none may move or be renamed.
_TRUSTED = [
    "models.estimators.boosting.Boosting",
    "models.estimators.boosting.LassoThenBoosting",
    "models.estimators.committee.Committee",
    "models.estimators.kernel_density.KernelDensityRisk",
    "models.estimators.logistic.Logistic",
    "models.estimators.neighbours.NeighbourRisk",
    "models.estimators.pooled.Pooled",
    "models.estimators.screened.BestClassifier",
    "models.estimators.sub_models.WorstSubModel",
    "models.estimators.tree.EntropyTree",
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
]


class Manifest(msgspec.Struct, kw_only=True, frozen=True):
    format: int
    name: str
    label: str
    version: str = ""
    cohorts: list[str]
    outcome: str
    """Completes "3% chance ..."."""
    horizon: str
    intermediate: float | None = None
    high: float | None = None
    calibration: tuple[float, float] = (0, 1)
    """The intercept and slope that turn the committee's log-odds into the pack's."""
    members_shown: bool = False
    simulated: bool = False
    feature_set: str
    columns: list[str]
    tier_mix: dict[str, float] = {}
    coverage: dict[str, float] = {}
    """For each measure, the share of the development data in which it had a current value."""
    sha256: str = ""
    """Of `model.skops`."""
    probes: list[list[float | None]] = []
    """Made-up rows, each followed by the committee's risk for it."""


@dataclass(frozen=True, eq=False)
class Pack:
    manifest: Manifest
    committee: Committee
    model_file: bytes = field(repr=False)
    """`committee` as it is stored. Storing it twice does not give the same bytes."""

    @property
    def features(self) -> FeatureSet:
        return FEATURE_SETS[self.manifest.feature_set]

    @classmethod
    def new(cls, manifest: Manifest, committee: Committee) -> "Pack":
        model_file = skops.io.dumps(committee, compression=ZIP_DEFLATED, compresslevel=9)
        return cls(manifest, committee, model_file).revised(sha256=hashlib.sha256(model_file).hexdigest())

    def revised(self, **changes: Any) -> "Pack":
        """The same model under a changed manifest, and so under a new version."""
        manifest = msgspec.structs.replace(self.manifest, **changes, format=FORMAT)
        version = version_of(msgspec.json.encode(manifest))
        return Pack(msgspec.structs.replace(manifest, version=version), self.committee, self.model_file)

    @classmethod
    def load(cls, folder: Path) -> "Pack":
        try:
            manifest = _read_manifest((folder / "manifest.json").read_bytes())
            model_file = (folder / "model.skops").read_bytes()
            if hashlib.sha256(model_file).hexdigest() != manifest.sha256:
                raise ValueError("model.skops is damaged")
            committee = skops.io.loads(model_file, trusted=_TRUSTED)
            probes = np.array(manifest.probes, float)
            inputs, risks = probes[:, :-1], probes[:, -1]
            if not np.allclose(committee.risk(inputs), risks, rtol=1e-5, atol=0):
                raise ValueError("it does not give the results that it gave when it was made")
        except (OSError, ValueError, TypeError, LookupError, AttributeError, msgspec.DecodeError) as error:
            raise InputError(f"{folder}: not a usable pack: {error}") from None
        return cls(manifest, committee, model_file)

    def save(self, folder: Path, card: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.skops").write_bytes(self.model_file)
        (folder / "MODEL_CARD.md").write_text(card, "utf-8")
        fields = msgspec.structs.asdict(self.manifest)
        lines = (b'  "%s": %s' % (name.encode(), msgspec.json.encode(value)) for name, value in fields.items())
        (folder / "manifest.json").write_bytes(b"{\n%s\n}\n" % b",\n".join(lines))


def version_of(manifest_json: bytes) -> str:
    """From every field but the version. Layout, order and the spelling of numbers do not count.

    It goes by the fields in the file, so that a field added to `Manifest` leaves stored packs their versions.
    """
    fields = json.loads(manifest_json, parse_int=float)
    fields.pop("version", None)
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:10]


def _read_manifest(text: bytes) -> Manifest:
    if msgspec.json.decode(text)["format"] > FORMAT:
        raise ValueError("it was made by a newer release")
    manifest = msgspec.json.decode(text, type=Manifest)
    if manifest.format >= _CHECKED_FROM_FORMAT and manifest.version != version_of(text):
        raise ValueError(
            "manifest.json was changed after the pack was made; restore it, "
            "and use train --recalibrate or the setting high_from to change its probabilities or tiers"
        )
    if manifest.feature_set not in FEATURE_SETS:
        raise ValueError(f"it needs a set of inputs that this release lacks: {manifest.feature_set}")
    if unknown := set(manifest.columns) - set(FEATURE_SETS[manifest.feature_set].columns):
        raise ValueError(f"it needs an input that this release lacks: {min(unknown)}")
    return manifest


def load_packs(own: Sequence[Path] = (), *, allow_simulated: bool = False) -> list[Pack]:
    """Those that ship, and then a site's own."""
    packs = [Pack.load(folder) for folder in [*sorted(path.parent for path in SHIPPED.glob("*/manifest.json")), *own]]
    for pack in packs:
        if pack.manifest.simulated and not allow_simulated:
            raise InputError(f"the pack '{pack.manifest.name}' was fitted on simulated data; only the demo loads it")
    return packs
