"""What a rule declares about itself. Which tier it gives, and to whom, is for the policy to say."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.opinion import Opinion, Rows

Judge = Callable[[Snapshot], Opinion]
CardLine = Callable[[Mapping[str, float]], tuple[str, str] | None]


@dataclass(frozen=True)
class Rule:
    name: str
    """By which the policy asks for it."""
    label: str
    """As a card names it."""
    judge: Judge
    red_flag: str = ""
    """If the rule is a red flag, what raises it, in words for the manual. Its value is then 1 where it is raised."""
    met: Callable[[Snapshot], Rows] | None = None
    """For a score whose authors ask for more than a total: where their definition is met."""
    counts: Mapping[str, Callable[[Snapshot], Values]] = field(default_factory=dict)
    """The kinds of sign that it counts apart, so that the policy can ask for a number of each."""
    suffix: str = ""
    """Follows the value in words."""
    needs: Sequence[str] = ()
    """The measures that a card asks for when the rule abstains."""
    card_line: CardLine | None = None
    """Makes a line of the card, as a lead-in and a text, from the value of every model that has one."""
