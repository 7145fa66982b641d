"""Results appear whole or not at all: they are written aside, then moved into place."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Staging:
    """Collects files and folders, and publishes them together if the block ends without an error.

    `path(target)` makes the target's folder at once, so an unwritable place fails before any work.
    """

    def __init__(self) -> None:
        self._asides: dict[Path, Path] = {}
        self._targets: list[Path] = []
        self._made: list[Path] = []

    def prepare(self, folder: Path) -> Path:
        """Makes sure that `folder` exists and takes files; returns the place aside within it."""
        if folder not in self._asides:
            try:
                self._made += [one for one in (folder, *folder.parents) if not one.exists()]
                folder.mkdir(parents=True, exist_ok=True)
                self._asides[folder] = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
            except OSError as error:
                cause = "It is a file" if folder.is_file() else error.strerror
                raise OSError(f"Cannot write to the folder {folder}: {cause}.") from error
        return self._asides[folder]

    def path(self, target: Path) -> Path:
        """Where to write the file or folder that is to become `target`."""
        aside = self.prepare(target.parent)
        self._targets.append(target)
        return aside / target.name

    def new_folder(self, target: Path) -> Path:
        """An empty folder that is to become `target`, which must not hold anything yet."""
        if target.exists() and not (target.is_dir() and not any(target.iterdir())):
            raise FileExistsError(f"{target} exists already; choose a new folder.")
        folder = self.path(target.absolute())
        folder.mkdir()
        return folder

    def _publish(self) -> None:
        for target in self._targets:
            aside = self._asides[target.parent]
            try:
                (aside / target.name).replace(target)
            except OSError as error:
                # The work is done, and may have taken hours.
                kept = ", ".join(map(str, self._asides.values()))
                self._asides = {}
                raise OSError(
                    f"Cannot move the result to {target}: {error.strerror}. It is kept in {kept}."
                ) from error

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with _uninterrupted():
            try:
                if error_type is None:
                    self._publish()
            finally:
                for aside in self._asides.values():
                    shutil.rmtree(aside)
                for folder in sorted(self._made, reverse=True):
                    # Only an empty folder goes.
                    with suppress(OSError):
                        folder.rmdir()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the block ends. Only the main thread ever receives it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if held:
        signal.raise_signal(signal.SIGINT)
