"""National Early Warning Score 2, with SpO2 scale 1 (Royal College of Physicians, 2017, chart 1)."""

from models.chart.snapshot import Snapshot, once
from models.criteria.rule import Rule
from models.features.bedside import altered_mind, on_oxygen
from models.opinion import Bands, Opinion, Sign, tally

_RESPIRATORY_RATE = Bands([3, 1, 0, 2, 3], up_to=[8, 11, 20, 24])
_SPO2 = Bands([3, 2, 1, 0], up_to=[91, 93, 95])
_SYSTOLIC = Bands([3, 2, 1, 0, 3], up_to=[90, 100, 110, 219])
_HEART_RATE = Bands([3, 1, 0, 1, 2, 3], up_to=[40, 50, 90, 110, 130])
_TEMPERATURE = Bands([3, 1, 0, 1, 2], up_to=[35, 36, 38, 39])


@once
def news2(snapshot: Snapshot) -> Opinion:
    return tally(
        Sign("respiratory rate", _RESPIRATORY_RATE(snapshot["respiratory_rate"]), ("respiratory_rate",)),
        Sign("SpO2", _SPO2(snapshot["spo2"]), ("spo2",)),
        Sign("systolic pressure", _SYSTOLIC(snapshot["systolic_bp"]), ("systolic_bp",)),
        Sign("heart rate", _HEART_RATE(snapshot["heart_rate"]), ("heart_rate",)),
        Sign("temperature", _TEMPERATURE(snapshot["temperature"]), ("temperature",)),
        Sign("consciousness", 3 * altered_mind(snapshot), ("not_alert", "gcs")),
        Sign("oxygen", 2 * on_oxygen(snapshot), ("fio2", "oxygen_flow", "ventilation")),
    )


RULE = Rule("news2", "NEWS2", news2)
