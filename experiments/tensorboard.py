"""Writes TensorBoard event files without torch."""

import os
import struct
import textwrap
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_STRING

from govgym.agents.meter import GovernanceMeter


class EventWriter:
    """One TensorBoard run: a folder with a new event file in it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        name = f"events.out.tfevents.{time.time_ns()}.{uuid.uuid4().hex[:8]}"
        self._file = Path(folder, name).open("xb")  # noqa: SIM115 (closed by close())
        self._write(Event(file_version="brain.Event:2"))

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        """Adds a point to the curve of each tag."""
        event = Event(step=step)
        add = event.summary.value.add
        for tag, value in values.items():
            add(tag=tag, simple_value=value)
        self._write(event)

    def text(self, tag: str, text: str, step: int = 0) -> None:
        """Shows `text` as it is: indented, TensorBoard reads no Markdown or HTML in it."""
        block = "\n".join(f"    {line}" for line in text.splitlines())
        event = Event(step=step)
        tensor = TensorProto(dtype=DT_STRING, string_val=[block.encode()])
        event.summary.value.add(tag=tag, tensor=tensor).metadata.plugin_data.plugin_name = "text"
        self._write(event)

    def prose(self, tag: str, text: str, step: int = 0) -> None:
        """Like `text`, with long lines broken: TensorBoard would let them run off the page."""
        lines = (textwrap.fill(line, 110, subsequent_indent="    ") for line in text.splitlines())
        self.text(tag, "\n".join(lines), step)

    def image(self, tag: str, png: bytes, step: int = 0) -> None:
        """Shows the content of a PNG file."""
        event = Event(step=step)
        event.summary.value.add(tag=tag).image.encoded_image_string = png
        self._write(event)

    def hyperparameters(self, values: Mapping[str, bool | int | float | str]) -> None:
        """Lists this run in the HParams table, beside the last value of each of its curves."""
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        # Without an id, TensorBoard folds runs with equal values into one row.
        name = "/".join(Path(self._file.name).parts[-3:-1])
        trial = hparams_pb(dict(values), trial_id=f"{name} {uuid.uuid4().hex[:4]}")
        self._write(Event(summary=trial))

    def table_columns(self, rows: Sequence[Mapping[str, object]], tags: Iterable[str]) -> None:
        """Limits the HParams table of all runs to the settings of `rows`, and to these curves.

        TensorBoard opens on only five settings, and takes first those that are said to differ.
        """
        from tensorboard.plugins.hparams import metadata, plugin_data_pb2

        data = plugin_data_pb2.HParamsPluginData()
        for name, first in rows[0].items():
            differs = any(row[name] != first for row in rows)
            data.experiment.hparam_infos.add(name=name, differs=differs)
        for tag in tags:
            data.experiment.metric_infos.add().name.tag = tag
        event = Event()
        event.summary.value.add(
            tag=metadata.EXPERIMENT_TAG,
            metadata=metadata.create_summary_metadata(data),
            tensor=metadata.NULL_TENSOR,
        )
        self._write(event)

    def restart(self, step: int) -> None:
        """Hides what earlier files of this run hold from `step` on."""
        self._write(Event(step=step, session_log=SessionLog(status=SessionLog.START)))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write(self, event: Event) -> None:
        # TFRecord framing. TensorBoard's own checksums in pure Python, 40 times as slowly.
        event.wall_time = time.time()
        data = event.SerializeToString()
        length = struct.pack("<Q", len(data))
        self._file.write(length + _checksum(length) + data + _checksum(data))


class GovernanceLog(EventWriter):
    """Logs a governed env's totals and rates from any training loop, under the callback's tags."""

    def __init__(self, env: object, folder: str | os.PathLike[str]) -> None:
        self._meter = GovernanceMeter(env)
        super().__init__(folder)

    def record(self, **own: float) -> None:
        """Adds a point at the env's step count, with any values of your own under `agent/`."""
        values = self._meter.read() | {f"agent/{name}": value for name, value in own.items()}
        self.scalars(self._meter.steps, values)
        self.flush()

    def close(self) -> None:
        """Records the steps taken since the last point, and closes the file."""
        if not self._file.closed and self._meter.has_news():
            self.record()
        super().close()


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
