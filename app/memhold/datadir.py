"""The folder that holds the embedded database and generated secrets."""

import codecs
import os
import re
import secrets
import sys
import tempfile
from pathlib import Path

import platformdirs

from memhold.errors import SetupError

_SECRET = re.compile(rb"[0-9a-f]{64}")


def running_as_root() -> bool:
    return sys.platform != "win32" and os.geteuid() == 0


def default_data_dir() -> Path:
    if running_as_root():
        return Path("/var/lib/memhold")
    return platformdirs.user_data_path("memhold", appauthor=False)


def ensure_data_dir(path: Path) -> None:
    """Create the folder for its owner alone. One that exists keeps its mode."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise unusable_folder(path, "it is not a folder") from None
    except OSError as error:
        raise unusable_folder(path, error.strerror) from None
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        raise unusable_folder(path, "this user may not write to it")


def unusable_folder(path: Path, reason: str | None) -> SetupError:
    return SetupError(
        f"Cannot use the data folder {path}: {reason}. "
        "Fix that, or set MEMORY_DATA_DIR to a folder that this user can write to."
    )


def generated_secret(data_dir: Path, name: str) -> str:
    """The 64 hex digits kept in the file `name`, made on first use."""
    path = data_dir / name
    try:
        if not path.exists():
            ensure_data_dir(data_dir)
            _create_once(path, secrets.token_hex(32))
        secret = path.read_bytes().removeprefix(codecs.BOM_UTF8).strip()
    except OSError as error:
        raise unusable_folder(data_dir, f"{name}: {error.strerror}") from None
    if not _SECRET.fullmatch(secret):
        raise SetupError(
            f"{path} is damaged: it should hold 64 hex digits. Restore it from a backup, "
            "or delete it to get a new secret and lose whatever the old one protected."
        )
    return secret.decode()


def _create_once(path: Path, text: str) -> None:
    """A hard link never overwrites, so racing processes all get the first complete file."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}-")
    try:
        with os.fdopen(descriptor, "w") as file:
            file.write(f"{text}\n")
            file.flush()
            os.fsync(descriptor)
        os.link(draft, path)
    except FileExistsError:
        pass
    finally:
        Path(draft).unlink()
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Make a new name in the folder survive a power cut. Windows has no such call."""
    if sys.platform != "win32":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
