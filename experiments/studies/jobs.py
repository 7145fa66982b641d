"""A job is one seeded run that any process on any machine can perform from its description."""

import json
import pkgutil
import threading
import time
from functools import cache
from typing import Any, NamedTuple

import cloudpickle
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from govgym.experiments.output.curves import Curves
from govgym.experiments.output.formats import StoredFile
from govgym.experiments.output.provenance import code_digest, digest, fingerprint

_JOB_FORMAT = 1
# SB3 draws from the process's global generators, so jobs on two threads would disturb each other.
_ONE_AT_A_TIME = threading.Lock()


class Measures(NamedTuple):
    """What a job's function returns: final values, and (step, value) points for TensorBoard."""

    metrics: dict[str, float]
    curves: Curves


class Job(BaseModel):
    """`function(seed=seed, **arguments)`, and its place in a study's table."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    case: str
    variant: str
    seed: int
    function: str
    arguments: dict[str, JsonValue]
    pickled: bytes | None = Field(None, exclude=True, repr=False)
    """The arguments as they were given, with what JSON can only name. It is never stored."""

    @classmethod
    def of(cls, arguments: dict[str, Any], **fields: Any) -> "Job":
        named = json.loads(json.dumps(arguments, default=fingerprint), parse_constant=str)
        return cls(arguments=named, pickled=cloudpickle.dumps(arguments), **fields)

    def key(self) -> str:
        """A digest of all that decides the result, but for the code."""
        return digest(_JOB_FORMAT, self.function, self.seed, self.arguments)

    def __str__(self) -> str:
        return f"{self.case}, {self.variant}, seed {self.seed}"


class Finished(StoredFile):
    """A job and its result."""

    described_as = "a finished job of a govgym study"
    format: str = "govgym-study-job"
    format_version: int = _JOB_FORMAT

    job: Job
    metrics: dict[str, float]
    curves: Curves
    cpu_seconds: float
    code: str
    """A digest of the govgym source and the libraries that performed it."""


def perform(job: Job) -> Finished:
    """Runs a job in this process. It reads and leaves no file."""
    function: Any = pkgutil.resolve_name(job.function)
    arguments = job.arguments if job.pickled is None else cloudpickle.loads(job.pickled)
    with _ONE_AT_A_TIME:
        started = time.process_time()
        metrics, curves = function(seed=job.seed, **arguments)
        seconds = time.process_time() - started
    return Finished(job=job, metrics=metrics, curves=curves, cpu_seconds=seconds, code=code())


@cache
def code() -> str:
    return code_digest("envs", "governance", "agents", "experiments")
