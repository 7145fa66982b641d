"""A model on disk, with its task, its settings and its Parliament. Importing it loads no torch."""

from govgym.experiments.checkpoint.claim import claim, numbered_folder
from govgym.experiments.checkpoint.files import Checkpoint, folder_of, load, save, write_into
from govgym.experiments.checkpoint.record import (
    CURVES,
    MODEL,
    PARLIAMENT,
    RECORD,
    CheckpointRecord,
    saved_task,
)

__all__ = [
    "CURVES",
    "MODEL",
    "PARLIAMENT",
    "RECORD",
    "Checkpoint",
    "CheckpointRecord",
    "claim",
    "folder_of",
    "load",
    "numbered_folder",
    "save",
    "saved_task",
    "write_into",
]
