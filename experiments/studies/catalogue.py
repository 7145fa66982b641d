"""The studies, by name."""

from govgym.experiments.studies import ablation, adversary, safe_training, sensors

STUDIES = {
    "safe-training": safe_training.STUDY,
    "ways-to-train": safe_training.WAYS,
    "ablation": ablation.STUDY,
    "sensors": sensors.STUDY,
    "adversary": adversary.STUDY,
}
