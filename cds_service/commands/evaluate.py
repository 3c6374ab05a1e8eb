from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cds_service.commands.terminal import err, out, print_figures, tracked, warn
from cds_service.settings import Settings
from cds_service.site_models import site_cohorts
from fhir_mappings.history.data_sets import DataSet, collect
from fhir_mappings.vocabulary import Vocabulary
from models.errors import InputError
from models.pack import Pack, load_packs
from models.training import fit, metrics
from models.training.burden import AlertReplay, often_enough
from models.training.recipes import RECIPES
from models.training.replay import replay


def evaluate(
    settings: Settings,
    data: Sequence[Path],
    folder: Path | None,
    predictions: Path | None,
    page: Path | None,
    budget: float | None,
    outcomes: Path | None,
) -> None:
    for path in filter(None, (predictions, page)):
        if not path.parent.is_dir():
            raise InputError(f"{path.parent}: no such folder")
    packs = load_packs(settings.packs) + ([Pack.load(folder)] if folder else [])
    labelling = RECIPES[packs[-1].manifest.feature_set if folder else "adult"].labelling
    labelling = labelling._replace(every_hours=min(labelling.every_hours, 1))
    history = DataSet(labelling, outcomes, Vocabulary.of_site(settings.site_file), warn)
    cases = collect(tracked(history.stream(data), "Reading patients"), warn)
    if page or budget or not predictions:
        fit.require_events(cases, 1)
    name = packs[-1].manifest.name if folder else cases[0].model
    about = next(pack.manifest for pack in reversed(packs) if pack.manifest.name == name)
    table = replay(tracked(cases, "Replaying"), site_cohorts(settings, packs), name)
    modelled, simulated = metrics.judged(table)["sick"].nunique() == 2, any(case.simulated for case in cases)
    if budget and not (modelled and often_enough(table)):
        raise InputError("an alert budget needs hourly records of patients whom a fitted model covers, septic and not")

    if predictions:
        _write_predictions(table, predictions)
    if page:
        from models.training.report import report  # matplotlib takes half a second to import

        with err.status("Drawing the report"):
            page.write_text(report(table, about, simulated=simulated), "utf-8")
    patients = f"{len(cases):,} {'simulated patients' if simulated else 'patients'}"
    out.print(f"{patients}, {about.label} {about.version}" if modelled else patients)
    if modelled:
        print_figures(metrics.headline(table))
    fair = table[table["fair"]]
    if fair["sick"].nunique() == 2 and often_enough(table):
        figures = metrics.diagnostic((fair["tier"] == "high").to_numpy(), fair["sick"].to_numpy() == 1)
        print_figures({f"{figure} of the tier high": figures[figure] for figure in ("sensitivity", "specificity")})
        _print_alerts(AlertReplay(table), name, budget)


def _write_predictions(table: pd.DataFrame, path: Path) -> None:
    rows = table[["patient_id", "hour", "probability", "tier", "contributing_model"]]
    # A spreadsheet would run an id that begins like a formula.
    rows = rows.assign(patient_id=rows["patient_id"].str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True))
    rows.to_csv(path, index=False, float_format="%.6g")


def _print_alerts(alerts: AlertReplay, name: str, budget: float | None) -> None:
    burden = alerts.as_served()
    if budget:
        if (threshold := alerts.threshold_for(budget)) is None:
            raise InputError(f"the rules alone raise more than {budget:g} alerts per 100 patient-days")
        out.print(
            f"For at most {budget:g} alerts per 100 patient-days, set: high_from = {{ {name} = {threshold:.6g} }}"
        )
        burden = alerts.at_threshold(threshold)
    names = ("alerts per 100 patient-days", "share of septic patients warned before onset", "median lead time, hours")
    print_figures(dict(zip(names, burden, strict=True)))
