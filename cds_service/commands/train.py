from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec

from cds_service.commands.terminal import out, print_figures, progress, tracked, warn
from cds_service.settings import Settings
from fhir_mappings.history.data_sets import DataSet, collect
from fhir_mappings.vocabulary import Vocabulary
from models.errors import InputError
from models.pack import Pack
from models.policy.cohorts import with_packs
from models.training import fit, metrics
from models.training.model_card import model_card
from models.training.recipes import RECIPES
from models.training.replay import replay
from models.training.report import report


def train(
    settings: Settings,
    recipe_name: str,
    data: Sequence[Path],
    folder: Path,
    recalibrate: Path | None,
    outcomes: Path | None,
) -> None:
    if not (recipe := RECIPES.get(recipe_name)):
        raise InputError(f"no recipe '{recipe_name}'; there are {', '.join(RECIPES)}")
    if folder.exists() and not (folder / "manifest.json").exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: this folder holds other files; name a new one, or a pack to replace")
    old = Pack.load(recalibrate) if recalibrate else None
    if old and old.manifest.name != recipe.manifest.name:
        raise InputError(f"{recalibrate}: this pack was not made by the recipe '{recipe_name}'")
    history = DataSet(recipe.labelling, outcomes, Vocabulary.of_site(settings.site_file), warn)
    cases = collect(tracked(history.stream(data), "Reading patients"), warn)
    if old:
        fit.require_events(cases, fit.FEWEST_TO_RECALIBRATE)
    else:
        fit.require_events(cases, fit.FEWEST_TO_FIT, ". With fewer, try --recalibrate on a pack fitted elsewhere")
    folder.mkdir(parents=True, exist_ok=True)

    development, held_out = fit.split(cases)
    with progress() as bar:
        tick = partial(bar.advance, bar.add_task("Fitting", total=None if old else 2 * (recipe.committee().folds + 1)))
        trial, pack = (
            fit.recalibrate(recipe, old, part) if old else fit.fit(recipe, part, tick) for part in (development, cases)
        )
    table = replay(tracked(held_out, "Judging on held-out patients"), with_packs([trial]), trial.manifest.name)
    note = "These patients were held out, and the pack was then fitted again with them."
    pack = fit.with_tier_mix(pack, table)
    # The report has the trial's tier limits, and goes with the pack that is saved.
    about = msgspec.structs.replace(trial.manifest, version=pack.manifest.version)
    page = report(table, about, simulated=False, note=note)
    pack.save(folder, model_card(pack, recipe, cases, table, refitted=not old))
    (folder / "report.html").write_text(page, "utf-8")
    print_figures(metrics.headline(table))
    if not pack.manifest.simulated:
        out.print(f'To put it to work, add to the settings: packs = ["{folder}"]', soft_wrap=True)
