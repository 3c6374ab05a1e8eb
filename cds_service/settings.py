"""Settings, from one TOML file and from `SEPSIS_CDS_*` variables, which win."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from cds_service.near_misses import PREFIX, likely_meant
from fhir_mappings.references import ID, same_base
from fhir_mappings.site_file import first_problem, read_toml
from models.errors import InputError

_SANDBOX = "sandbox.cds-hooks.org"
_PATH_SETTINGS = ("site_file", "fhir_private_key", "jwks_file", "packs")
_RESOURCES_READ = (
    "Patient",
    "Encounter",
    "Observation",
    "MedicationAdministration",
    "Medication",
    "Procedure",
    "Condition",
    "RelatedPerson",
)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http or https URL")
    if parts.username or parts.password:
        raise ValueError("must not hold a user name or password")
    return url


def _encrypted(url: str) -> str:
    if not url.startswith("https:") and not is_loopback(urlsplit(url).hostname):
        raise ValueError("must be an https URL")
    return url


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    return path


Url = Annotated[str, BeforeValidator(lambda url: str(url).strip()), AfterValidator(_web_address)]
BaseUrl = Annotated[Url, AfterValidator(same_base)]
SecureUrl = Annotated[Url, AfterValidator(_encrypted)]
ExistingPath = Annotated[Path, AfterValidator(_existing)]
Orderable = Literal["blood_culture", "lactate", "wbc", "crp"]
SystemAndCode = Annotated[str, Field(pattern=r"^\S+\|.+$")]


class Issuer(BaseModel):
    """An EHR that may call the hooks."""

    model_config = ConfigDict(extra="forbid")

    iss: str
    jwks_url: SecureUrl | None = None
    jwks_file: ExistingPath | None = None
    audiences: list[str] = []
    fhir_url: BaseUrl | None = None
    """Its FHIR server, if that is not the site's."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.jwks_url is None) == (self.jwks_file is None):
            raise ValueError("give either jwks_url or jwks_file")
        if _SANDBOX in self.iss:
            raise ValueError("the CDS Hooks Sandbox's private key is public; try the Sandbox with --no-auth")
        return self


class Oidc(BaseModel):
    """Who may see the board."""

    model_config = ConfigDict(extra="forbid")

    issuer: SecureUrl
    client_id: str
    client_secret: SecretStr
    claim: str = "groups"
    allowed: list[str] = Field(min_length=1)
    scopes: str = "openid profile"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid"
    )

    fhir_url: BaseUrl | None = None
    fhir_aliases: list[BaseUrl] = []
    fhir_token: SecretStr | None = None
    fhir_username: str | None = None
    fhir_password: SecretStr | None = None
    fhir_client_id: str | None = None
    fhir_private_key: ExistingPath | None = None
    fhir_token_url: SecureUrl | None = None
    fhir_scopes: str = " ".join(f"system/{kind}.read" for kind in _RESOURCES_READ)
    fhir_requests_per_second: float | None = Field(None, gt=0)
    site_file: ExistingPath | None = None
    packs: list[ExistingPath] = []
    high_from: dict[str, Annotated[float, Field(gt=0, le=1)]] = {}
    kaiser_edition: Annotated[Literal[2017, 2024], BeforeValidator(int)] = 2024  # a variable gives it as text
    early_onset_incidence: float = Field(0.5, ge=0.05, le=5)
    database_url: SecretStr = SecretStr("sqlite:///sepsis-cds.db")

    host: str = "127.0.0.1"
    workers: int = Field(2, ge=1)
    public_url: BaseUrl | None = None
    issuers: list[Issuer] = []
    cors_origins: list[BaseUrl] = []
    hook_deadline_seconds: float = Field(3, gt=0, le=25)

    roster: str = Field("encounters", pattern=rf"^(encounters|hooks|(Group|List)/{ID})$")
    encounter_classes: list[str] = ["IMP", "ACUTE", "NONAC"]
    locations: list[Annotated[str, Field(pattern=rf"^Location/{ID}$")]] = []
    round_seconds: float = Field(300, ge=1)
    full_read_hours: int = Field(6, ge=0)
    write_back: bool = False
    heartbeat_hours: float = Field(4, gt=0)

    silent: bool = False
    order_codes: dict[Orderable, SystemAndCode] = {}
    page_url: SecretStr | None = None
    ward_page_urls: dict[str, SecretStr] = {}
    operators_page_url: SecretStr | None = None
    silent_feed_hours: float = Field(5, gt=0)
    oidc: Oidc | None = None
    retention_days: int = Field(365, ge=7)

    @property
    def pages(self) -> bool:
        return self.page_url is not None and not self.silent

    def channel_of(self, ward: str) -> SecretStr | None:
        by_ward = {name.lower(): url for name, url in self.ward_page_urls.items()}  # variables lose their case
        return by_ward.get(ward.lower()) or self.page_url

    @property
    def stale_after_seconds(self) -> float:
        """Without a good round."""
        return 3 * self.round_seconds

    @model_validator(mode="after")
    def _check(self) -> Self:
        ways_to_sign_in = [way for way in (self.fhir_token, self.fhir_username, self.fhir_client_id) if way]
        if len(ways_to_sign_in) > 1:
            raise ValueError("give only one of fhir_token, fhir_username and fhir_client_id")
        if self.fhir_client_id and not self.fhir_private_key:
            raise ValueError("fhir_client_id needs fhir_private_key; make one with `sepsis-cds keygen`")
        if bool(self.fhir_username) != bool(self.fhir_password):
            raise ValueError("fhir_username and fhir_password go together")
        if not self.page_url and (self.ward_page_urls or self.operators_page_url):
            raise ValueError("page_url is needed too, so that no alert is left without a channel")
        if self.oidc and not self.public_url:
            raise ValueError("oidc needs public_url, the address at which browsers reach this service")
        if not self.public_url and any(not issuer.audiences for issuer in self.issuers):
            raise ValueError("issuers need public_url, the address at which the EHR calls this service")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """The first wins. The file's values arrive as arguments, and no `.env` file is read."""
        return env_settings, init_settings

    @classmethod
    def load(cls, file: Path | None = None) -> Self:
        _refuse_near_misses()
        from_file = _with_paths_from(file.parent, read_toml(file)) if file else {}
        try:
            return cls(**from_file)
        except ValidationError as error:
            raise InputError(f"settings: {first_problem(error)}") from None
        except SettingsError as error:
            raise InputError(f"settings: {error}: a list in a variable is written as JSON") from None


def _refuse_near_misses() -> None:
    """Or a misspelt `silent` would send real pages. No value is shown, since it may be a secret."""
    names = [
        "CONFIG",  # read by the command line
        *(name.upper() for name in Settings.model_fields),
        *(f"OIDC__{key.upper()}" for key in Oidc.model_fields),
        *(f"ORDER_CODES__{key.upper()}" for key in get_args(Orderable)),
    ]
    with_the_sites_own_keys = (f"{PREFIX}HIGH_FROM__", f"{PREFIX}WARD_PAGE_URLS__")
    problems = []
    for variable, value in sorted(os.environ.items()):
        if not value or variable.upper().startswith(with_the_sites_own_keys):
            continue
        if meant := likely_meant(variable, value, names):
            problems.append(f"{variable} is not a setting: did you mean {meant}?")
    if problems:
        raise InputError(f"settings: {' '.join(problems)}")


def _with_paths_from(folder: Path, value: Any, name: str = "") -> Any:
    """A path in the file is relative to the file."""
    if isinstance(value, dict):
        return {key: _with_paths_from(folder, item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_paths_from(folder, item, name) for item in value]
    return folder / value if name in _PATH_SETTINGS and isinstance(value, str) else value
