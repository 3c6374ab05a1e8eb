"""The cohorts and their models, as a site's settings and packs make them."""

from collections.abc import Sequence

from cds_service.settings import Settings
from models.criteria.kaiser import Kaiser
from models.pack import Pack
from models.policy.cohorts import Cohort, with_packs


def site_cohorts(settings: Settings, packs: Sequence[Pack]) -> tuple[Cohort, ...]:
    return with_packs(packs, Kaiser(settings.kaiser_edition, settings.early_onset_incidence), settings.high_from)
