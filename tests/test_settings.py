"""Variables that are nearly a setting stop the start, and others that share the prefix do not."""

import re
from pathlib import Path

import pytest
from ward import cli, refusal

from cds_service.settings import Settings
from models.errors import InputError

NEAR_MISSES = {
    "SILENT": "SLIENT SILNET SILEN SILENCE SILENT_MODE SILENTMODE SLIENT_MODE IS_SILENT WORKER_SILENT _SILENT SILENT_ "
    "SILENT__MODE SILENT_MODE_ENABLED",
    "FHIR_URL": "FHIR_URI FIHR_URL FHIRURL FHIR__URL FHIR_BASE_URL URL_FHIR FHIR",
    "FHIR_USERNAME": "FHIR_USER_NAME FHIR_USER",
    "FHIR_PASSWORD": "FHIR_PASSWORD_FILE",
    "DATABASE_URL": "DATABASE DATABASE_URI",
    "PAGE_URL": "PAGER_URL PAGE_URLS",
    "OPERATORS_PAGE_URL": "OPERATOR_PAGE_URL OPERATORS_URL",
    "WRITE_BACK": "WRITEBACK WRITE-BACK",
    "ROUND_SECONDS": "ROUND_SECS",
    "RETENTION_DAYS": "RETENTION",
    "WORKERS": "WORKER NUM_WORKERS",
    "HOST": "HOTS HOST_NAME",
    "HIGH_FROM": "HIGH_FROM_COMMITTEE HIGH_FORM__COMMITTEE",
    "ISSUERS": "ISSUER ISSUERS__0__ISS",
    "OIDC__CLIENT_SECRET": "OIDC_CLIENT_SECRET OIDC__CLIENT_SECRT OIDC__SECRET OIDC__CLIENT__SECRET",
    "ORDER_CODES__LACTATE": "ORDER_CODES__LACTAT ORDER_CODE__LACTATE",
    "CONFIG": "CONFIG_FILE",
}
WRONG_PREFIXES = [
    "SEPSISCDS_",
    "SEPSIS_CDS",
    "SEPSISCDS",
    "SEPSIS__CDS_",
    "SEPSIS-CDS-",
    "SEPIS_CDS_",
    "SEPSIS_CSD_",
    "SEPSIS_",
]
LINKS = (
    "SERVICE_HOST SERVICE_PORT SERVICE_PORT_HTTP PORT PORT_8000_TCP PORT_8000_TCP_ADDR PORT_53_UDP_PROTO NAME ENV_HOST"
)
OTHERS = (
    "CONFIG DATA TEST_HAPI_URL TEST_SILENT VERSION IMAGE HOME TAG ENV LOG_LEVEL CLIENT HOSTNAME HOSPITAL DB_PASSWORD "
    "DB_HOST DB_NAME DB_USER POSTGRES_HOST HAPI_PASSWORD WORKER_IMAGE WORKER_REPLICAS FHIR_IMAGE"
)


def problem(monkeypatch, variable):
    with monkeypatch.context() as patch:
        patch.setenv(variable, "hunter2")
        with pytest.raises(InputError) as error:
            Settings.load()
    return str(error.value)


def advice(variable, meant):
    return f"settings: {variable} is not a setting: did you mean SEPSIS_CDS_{meant}?"


@pytest.mark.parametrize("meant", NEAR_MISSES)
def test_a_near_miss_is_named_with_the_likely_setting_and_no_value(monkeypatch, meant):
    for name in NEAR_MISSES[meant].split():
        assert problem(monkeypatch, f"SEPSIS_CDS_{name}") == advice(f"SEPSIS_CDS_{name}", meant)


@pytest.mark.parametrize("prefix", [*WRONG_PREFIXES, "sepsis_cds__"])
def test_so_is_a_near_miss_of_the_prefix(monkeypatch, prefix):
    assert problem(monkeypatch, f"{prefix}SILENT") == advice(f"{prefix}SILENT", "SILENT")


def test_any_one_slip_in_any_settings_name_is_caught(monkeypatch):
    for name in map(str.upper, Settings.model_fields):
        for at in range(len(name)):
            before, letter, after = name[:at], name[at], name[at + 1 :]
            dropped, doubled, wrong = before + after, before + 2 * letter + after, before + "X" + after
            swapped = before + after[:1] + letter + after[1:]
            for slip in {dropped, doubled, wrong, swapped} - {name}:
                assert "did you mean" in problem(monkeypatch, f"SEPSIS_CDS_{slip}")


@pytest.mark.parametrize("service", ["", "WORKER_", "WORKERS_", "DB_", "DATABASE_", "FHIR_", "OIDC_", "SILENT_"])
def test_the_links_of_kubernetes_and_docker_are_ignored(monkeypatch, service):
    usual = Settings.load()
    for link in LINKS.split():
        monkeypatch.setenv(f"SEPSIS_CDS_{service}{link}", "/web/db" if link == "NAME" else "10.0.0.1")
    assert Settings.load() == usual


def test_so_are_a_sites_own_variables_and_empty_ones(monkeypatch):
    usual = Settings.load()
    for variable in [*(f"SEPSIS_CDS_{name}" for name in OTHERS.split()), "SEPSIS_STUDY", "SEPSIS_CDS", "SILENT", "_"]:
        monkeypatch.setenv(variable, "a")
    monkeypatch.setenv("SEPSIS_CDS_SLIENT", "")
    assert Settings.load() == usual


def test_a_name_in_lower_case_and_the_keys_of_tables_are_read(monkeypatch):
    monkeypatch.setenv("sepsis_cds_silent", "true")
    monkeypatch.setenv("SEPSIS_CDS_HIGH_FROM__COMMITTEE", "0.1")
    monkeypatch.setenv("SEPSIS_CDS_ORDER_CODES__WBC", "a|b")
    monkeypatch.setenv("SEPSIS_CDS_PAGE_URL", "json://localhost/all")
    monkeypatch.setenv("SEPSIS_CDS_WARD_PAGE_URLS__ICU", "json://localhost/icu")
    settings = Settings.load()
    assert (settings.silent, settings.high_from, settings.order_codes) == (True, {"committee": 0.1}, {"wbc": "a|b"})
    assert list(settings.ward_page_urls) == ["icu"]


def test_the_manuals_examples_are_refused_or_ignored_as_it_says(monkeypatch):
    page = (Path(__file__).parent.parent / "docs/settings.md").read_text()
    section = page[page.index("## Misspelt variables") : page.index("## Every setting")]
    refused, ignored = (re.findall(r"`(SEPSIS\w+)`", half) for half in section.split("and are ignored"))
    assert all("did you mean" in problem(monkeypatch, variable) for variable in refused)
    for variable in ignored:
        monkeypatch.setenv(variable, "a")
    Settings.load()


def test_serve_does_not_start_and_names_every_near_miss(tmp_path):
    line = refusal(cli("serve", "--no-auth", cwd=tmp_path, silent_mode="true", pager_url="json://hunter2"))
    assert all(word in line for word in ("SEPSIS_CDS_SILENT_MODE", "SEPSIS_CDS_PAGER_URL"))
    assert "hunter2" not in line
