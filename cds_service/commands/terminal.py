"""Tables, cards and progress on a terminal."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from cds_service.wording import Wording
from models.assessment import Assessment
from models.policy.cohorts import Cohort

Item = TypeVar("Item")
out, err = Console(highlight=False, markup=False, emoji=False), Console(stderr=True, highlight=False, markup=False)
_MOST_WARNINGS = 20
_STYLES = {"high": "bold red", "intermediate": "yellow", "low": "green", "unknown": "magenta"}


def printable(words: str) -> str:
    """A record's text must not carry commands to the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", words)


def warn(problems: Sequence[str]) -> None:
    more = [f"and {len(problems) - _MOST_WARNINGS} more problems"] * (len(problems) > _MOST_WARNINGS)
    for problem in (*problems[:_MOST_WARNINGS], *more):
        err.print(f"warning: {printable(problem)}", soft_wrap=True)


def progress() -> Progress:
    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=err)


def tracked(items: Iterable[Item], doing: str) -> Iterable[Item]:
    with progress() as bar:
        yield from bar.track(items, description=doing)


def print_figures(figures: Mapping[str, float]) -> None:
    for name, value in figures.items():
        out.print(f"{value:8.3f}  {name}")


def print_ranked(assessments: Sequence[Assessment], cohorts: Sequence[Cohort]) -> None:
    table = Table("patient", "tier", "contributing model", "why", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    for assessment in sorted(assessments, key=Assessment.rank):
        words, result = Wording(assessment, cohorts), assessment.model(assessment.contributing_model)
        shown = words.findings()[: 2 * (assessment.tier != "low")]
        findings = assessment.reason or ", ".join(f"{name} {value}" for name, value, _ in shown)
        tier = Text(assessment.tier, _STYLES[assessment.tier])
        table.add_row(printable(assessment.patient), tier, words.brief(result) if result else "", printable(findings))
    out.print(table)
