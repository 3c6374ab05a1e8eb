"""Insulin sensitivity, which Parente et al. use as a sign of sepsis. `features/insulin.py` has the method."""

from models.criteria.rule import Rule
from models.features.insulin import insulin_sensitivity

RULE = Rule("insulin_sensitivity", "insulin sensitivity", insulin_sensitivity, suffix=" L/(mU·min)")
