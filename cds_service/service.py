"""What a running process holds: settings, vocabulary, models, store and FHIR client."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from cds_service.fhir_client import credentials
from cds_service.fhir_client.client import FhirClient
from cds_service.settings import Settings
from cds_service.site_models import site_cohorts
from cds_service.store import Store
from fhir_mappings.references import same_base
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
    def server(self) -> str:
        """The name under which the site's own patients are kept."""
        return self.settings.fhir_url or ""

    def server_named(self, address: str | None) -> str:
        """The same for the patient of a hook that names this address."""
        if not address or (self.fhir and same_base(address) in self.fhir.bases):
            return self.server
        return same_base(address)

    def is_unlisted(self, server: str) -> bool:
        """The site has a FHIR server, and the settings do not say whether this is that one or another."""
        listed = (self.server, *(issuer.fhir_url for issuer in self.settings.issuers))
        return self.fhir is not None and server not in listed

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
        cohorts: tuple[Cohort, ...] | None = None,
        open_to_all: bool = False,
        demo: bool = False,
    ) -> "Service":
        """`cohorts` take the place of those that the settings give."""
        if settings.page_url:
            from cds_service.channels import check_channels  # Apprise is slow to import

            check_channels(settings)
        return cls(
            settings,
            Vocabulary.of_site(settings.site_file),
            cohorts or site_cohorts(settings, load_packs(settings.packs)),
            Store(settings.database_url.get_secret_value(), settings.fhir_url or ""),
            site_client(settings),
            clock,
            open_to_all,
            demo,
        )


def site_client(settings: Settings) -> FhirClient | None:
    url = settings.fhir_url
    return FhirClient(url, credentials.of_site(settings, url), settings.fhir_aliases) if url else None
