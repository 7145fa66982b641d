"""The studies, by name."""

from govgym.experiments.studies import (
    ablation,
    adversary,
    control,
    safe_training,
    sensors,
    simulate,
    teaching,
)

STUDIES = {
    "control": control.STUDY,
    "simulate": simulate.STUDY,
    "safe-training": safe_training.STUDY,
    "ways-to-train": safe_training.WAYS,
    "teaching": teaching.STUDY,
    "ablation": ablation.STUDY,
    "sensors": sensors.STUDY,
    "adversary": adversary.STUDY,
}
