"""The studies, by name."""

from govgym.experiments.studies import (
    ablation,
    adversary,
    control,
    safe_training,
    sensors,
    simulate,
)

STUDIES = {
    "control": control.STUDY,
    "simulate": simulate.STUDY,
    "safe-training": safe_training.STUDY,
    "ways-to-train": safe_training.WAYS,
    "ablation": ablation.STUDY,
    "sensors": sensors.STUDY,
    "adversary": adversary.STUDY,
}
