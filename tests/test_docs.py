"""The manual against the code. Run this file with Python to rewrite the tables between its comment markers."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer
from pydantic import SecretStr

from cds_service.channels import check_channels
from cds_service.cli import app
from cds_service.hooks.suggestions import TESTS
from cds_service.settings import Issuer, Oidc, Settings
from fhir_mappings.charts import to_chart
from fhir_mappings.decoding import decode
from fhir_mappings.history.data_sets import DataSet, collect
from fhir_mappings.history.long_tables import read_outcomes
from fhir_mappings.vocabulary import CODES, Codes, Vocabulary
from models.chart.measures import BY_INDEX
from models.pack import load_packs
from models.policy import episodes as alerts
from models.policy.cohorts import COHORTS, with_packs
from models.policy.concerns import TREATMENT_WITHIN_HOURS

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
GUIDES = [DOCS / f"{name}.md" for name in ("alerts", "codes", "connecting", "own-data", "settings")]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def settings_rows():
    """Names and defaults come from the code. Meanings are written on the page, and kept."""
    meanings = dict(re.findall(r"^\| `([\w.]+)` \|[^|]*\| (.*) \|$", read(DOCS / "settings.md"), re.MULTILINE))
    yield "setting", "default", "meaning"
    for outer, field in Settings.model_fields.items():
        inner = {"issuers": Issuer.model_fields, "oidc": Oidc.model_fields}.get(outer, {})
        for name, one in {outer: field, **{f"{outer}.{key}": value for key, value in inner.items()}}.items():
            value = one.default.get_secret_value() if isinstance(one.default, SecretStr) else one.default
            default = "required" if one.is_required() else "" if value in (None, [], {}) else f"`{json.dumps(value)}`"
            yield f"`{name}`", default, meanings.get(name, "")


def measure_rows():
    yield "measure", "label", "unit", "plausible", "hours", "LOINC", "SNOMED CT", "ICD-10"
    for m in BY_INDEX:
        codes = CODES.get(m.name) or Codes(m.name)
        unit, plausible = (f"`{m.unit}`", f"{m.lowest:.10g} to {m.highest:.10g}") if m.unit else ("", "yes or no")
        hours = "always" if m.kind == "birth" else f"{m.shelf_hours:g}"
        listed = (", ".join(text.replace("*", r"\*").split()) for text in (codes.loinc, codes.snomed, codes.icd10))
        yield f"`{m.name}`", m.label, unit, plausible, hours, *listed


def policy_rows():
    hours = {f"quiet after the answer `{answer}`": quiet for answer, quiet in alerts.QUIET_HOURS.items()} | {
        "quiet after treatment": alerts.TREATMENT_QUIET_HOURS,
        "a culture and an antibiotic are treatment when at most this far apart": TREATMENT_WITHIN_HOURS,
        "treatment is recent for": alerts.JUST_TREATED_HOURS,
        "recovery time": alerts.RECOVERY_HOURS,
        "recovery starts again after a gap between assessments of more than": alerts.LONGEST_UNSEEN_HOURS,
    }
    yield "what", "how much"
    yield from ((what, f"{value:g} h") for what, value in hours.items())
    yield "lactate is worsening when it is above", f"{alerts.LACTATE_LIMIT:g} mmol/L"
    yield (
        "and has risen from its lowest since the last ring, or else from that limit, by",
        f"{alerts.LACTATE_RISE:g} mmol/L",
    )


def suggestion_rows():
    yield "test", "key in `order_codes`", "LOINC", "offered with none in the last", "cohorts"
    for name, test in TESTS.items():
        yield test.label, f"`{name}`", test.loinc, f"{test.fresh_hours:g} h", ", ".join(test.cohorts)


def tier_rows():
    def in_words(model, limit):
        if limit is None:
            return ""
        return f"from a chance of {100 * limit:.3g}%" if model.fitted else limit.in_words()

    yield "cohort", "model", "`high`", "`intermediate`", "source of the limits"
    for cohort in with_packs(load_packs()):
        title = f"**{cohort.name}**: {cohort.ages.in_words()}"
        for model in (model for model in cohort.models if model.sets_tiers):
            high = in_words(model, model.high) + (": **critical**" if model.critical else "")
            source = "this product's own, set in fitting" if model.fitted else model.source
            yield title, model.label, high, in_words(model, model.intermediate), source
            title = ""
        reported = [model.label for model in cohort.models if not model.sets_tiers and not model.member]
        if any(model.member for model in cohort.models):
            reported.append("each member of the committee")
        if reported:
            yield "", f"reported only: {', '.join(reported)}", "", "", ""


def red_flag_rows():
    flags = {}
    for cohort in COHORTS:
        for model in (model for model in cohort.models if model.red_flag):
            flags.setdefault((model.critical, model.label, model.red_flag), []).append(cohort.name)
    yield "flag", "cohorts", "raised by"
    for (critical, label, meaning), cohorts in sorted(flags.items(), key=lambda flag: not flag[0][0]):
        yield label + (": **critical**" if critical else ""), ", ".join(cohorts), meaning


TABLES = {
    "tiers": (DOCS / "models.md", tier_rows),
    "red-flags": (DOCS / "models.md", red_flag_rows),
    "settings": (DOCS / "settings.md", settings_rows),
    "measures": (DOCS / "codes.md", measure_rows),
    "policy": (DOCS / "alerts.md", policy_rows),
    "suggestions": (DOCS / "alerts.md", suggestion_rows),
}


def read(page):
    return page.read_text("utf-8")


def regenerated(name):
    page, rows = TABLES[name]
    header, *body = rows()
    first, *rest = (f"| {' | '.join(row)} |\n".replace("  ", " ") for row in (header, *body))
    before, _, after = re.split(rf"<!-- /?{name} -->\n", read(page))
    return f"{before}<!-- {name} -->\n{first}{'|---' * len(header)}|\n{''.join(rest)}<!-- /{name} -->\n{after}"


def examples(language):
    found = [(page, text) for page in GUIDES for kind, text in FENCED.findall(read(page)) if kind == language]
    assert found
    return pytest.mark.parametrize("text", [pytest.param(text, id=page.stem) for page, text in found])


@pytest.mark.parametrize("name", TABLES)
def test_a_reference_table_is_what_the_code_gives(name):
    assert read(TABLES[name][0]) == regenerated(name), "run `python tests/test_docs.py`"


def test_every_setting_is_explained():
    assert [name for name, _, meaning in settings_rows() if not meaning] == []


@examples("toml")
def test_a_toml_example_is_accepted(text, tmp_path):
    (file := tmp_path / "example.toml").write_text(text, "utf-8")
    if text.startswith("# site.toml"):
        assert Vocabulary.of_site(file).site_codes
        return
    for path in re.findall(r'(?:_file|_key|packs) = \[?"(.*?)"', text):
        (tmp_path / path).mkdir(parents=True)
    check_channels(settings := Settings.load(file))
    assert settings.model_fields_set == set(tomllib.loads(text))


def test_the_example_variables_are_accepted(monkeypatch):
    lines = [line for page in GUIDES for line in re.findall(r"^export (SEPSIS_CDS_.*)", read(page), re.MULTILINE)]
    variables = dict(shlex.split(line)[0].split("=", 1) for line in lines)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    meant = {name.removeprefix("SEPSIS_CDS_").partition("__")[0].lower() for name in variables}
    assert Settings.load().model_fields_set == meant != set()


@examples("csv")
def test_a_csv_example_is_read_whole(text, tmp_path):
    (file := tmp_path / "example.csv").write_text(text, "utf-8")
    if text.startswith("patient_id,onset"):
        assert len(read_outcomes(file, None)) == len(text.splitlines()) - 1
    else:
        [case] = collect(DataSet().stream([file]))
        assert (len(set(case.chart.readings["source"])), case.chart.skipped) == (len(text.splitlines()) - 1, [])


@examples("json")
def test_a_fhir_example_is_read(text):
    chart = to_chart("p1", decode(text.encode()).resources, Vocabulary())
    assert (len(chart.readings), chart.skipped) == (1, [])


@each_page
def test_command_lines_name_real_commands_and_options(page):
    group, text = typer.main.get_command(app), read(page)
    code = [block.replace("\\\n", " ") for _, block in FENCED.findall(text)]
    code += [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCED.sub("", text))]
    start = r"(?:^|[$;&|] ) *(?:\w+=\S+ )*(?:\S*/)?sepsis-cds +(?:--config \S+ )?"
    for name, rest in re.findall(start + r"(\S+)([^\n#;&|>]*)", "\n".join(code), re.MULTILINE):
        if name != "--help":
            assert name in group.commands
            options = {option for parameter in group.commands[name].params for option in parameter.opts}
            assert set(re.findall(r"(?<![\w-])--[\w-]+", rest)) <= {*options, "--help"}, name + rest


@each_page
def test_relative_links_resolve(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", FENCED.sub("", read(page))):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}".rstrip("#"))
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


if __name__ == "__main__":
    for name, (page, _) in TABLES.items():
        page.write_text(regenerated(name), "utf-8")
