"""What a running process holds: settings, vocabulary, models, store and FHIR client."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from cds_service.fhir_client import credentials
from cds_service.fhir_client.client import FhirClient
from cds_service.settings import Settings
from cds_service.site_models import site_cohorts
from cds_service.store import Store
from fhir_mappings.vocabulary import Vocabulary
from models.pack import load_packs
from models.policy.cohorts import Cohort


def real_time() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True, eq=False)
class Service:
    settings: Settings
    vocabulary: Vocabulary
    cohorts: tuple[Cohort, ...]
    store: Store
    fhir: FhirClient | None
    clock: Callable[[], datetime] = real_time
    open_to_all: bool = False
    demo: bool = False

    def now(self) -> int:
        return int(self.clock().timestamp())

    @property
    def has_board(self) -> bool:
        return self.open_to_all or self.settings.oidc is not None

    @property
    def writes_back(self) -> bool:
        return self.settings.write_back and not self.settings.silent

    def patient_page(self, key: str) -> str | None:
        return (
            f"{self.settings.public_url}/board/patients/{key}" if self.has_board and self.settings.public_url else None
        )

    @classmethod
    def start(
        cls,
        settings: Settings,
        clock: Callable[[], datetime] = real_time,
        *,
        open_to_all: bool = False,
        demo: bool = False,
    ) -> "Service":
        if settings.page_url:
            from cds_service.watch.pager import check_channels  # Apprise is slow to import

            check_channels(settings)
        return cls(
            settings,
            Vocabulary.of_site(settings.site_file),
            site_cohorts(settings, load_packs(settings.packs, allow_simulated=demo)),
            Store(settings.database_url.get_secret_value(), settings.fhir_url or "", paging=settings.pages),
            site_client(settings),
            clock,
            open_to_all,
            demo,
        )


def site_client(settings: Settings) -> FhirClient | None:
    url = settings.fhir_url
    return FhirClient(url, credentials.of_site(settings, url), settings.fhir_aliases) if url else None
