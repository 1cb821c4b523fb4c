"""Where files come from: a folder, a zip, one file or a client's text. Nothing is unpacked."""

import gzip
import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from memhold.errors import InvalidInput
from memhold.transfer.records import Problem, failed, warning

OWN_FOLDER = ".memhold"
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError)
USE_THE_CLI = "Split it, or run `memhold import` on the server, which takes any size"

_LITTER = re.compile(r"(^|/)(__MACOSX(/|$)|(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini)$)")
_BUILT_IN_CATEGORIES = {"projects", "learnings", "preferences", "tools", "journal"}
_NOT_FOLLOWED = "symbolic links are not followed; import the file or folder itself"
_HIDDEN = "hidden folders are not read; import this one by name if it holds notes"


@dataclass(frozen=True, kw_only=True)
class Limits:
    files: int
    unpacked_bytes: int


@dataclass(frozen=True, kw_only=True)
class File:
    name: str
    open: Callable[[], IO[bytes]]
    modified_at: datetime | None = None
    on_disk: Path | None = None

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)


@dataclass(frozen=True, kw_only=True)
class Tree:
    """The files of a folder or a zip, in an order that is the same each time."""

    walk: Callable[[], Iterator[File | Problem]]
    find: Callable[[str], File | None]


Source = File | Tree


@contextmanager
def open_path(path: Path) -> Iterator[Source]:
    if path.is_dir():
        yield Tree(walk=partial(_walk, path), find=partial(_find, path))
    elif not path.is_file():
        raise InvalidInput(f"{path} is not a file or a folder; check the path")
    elif not os.access(path, os.R_OK):
        raise InvalidInput(f"{path} may not be read by this user; check its permissions")
    else:
        with _opened(_on_disk(path, path.name), limits=None) as source:
            yield source


@contextmanager
def open_bytes(data: bytes, *, name: str, limits: Limits) -> Iterator[Source]:
    # Counting entry markers is far quicker than parsing a directory that is much too long.
    if data.count(b"PK\x01\x02") > 10 * limits.files:
        raise _too_many_files(limits)
    file = File(name=name.replace("\\", "/"), open=partial(io.BytesIO, data))
    with _opened(file, limits=limits) as source:
        yield source


@contextmanager
def _opened(file: File, *, limits: Limits | None) -> Iterator[Source]:
    if file.head(4) not in (b"PK\x03\x04", b"PK\x05\x06") and file.name[-4:].lower() != ".zip":
        file = _gunzipped(file)
        _check_size([file], 0, limits)
        yield file
        return
    with file.open() as stream:
        try:
            archive = zipfile.ZipFile(stream)
        except (*READ_ERRORS, ValueError) as error:
            raise InvalidInput(
                f"{file.name} is not a readable zip ({error}); make the archive again"
            ) from error
        yield _zip_tree(archive, PurePosixPath(file.name).stem, limits)


def _gunzipped(file: File) -> File:
    if not _is_gzip(file):
        return file

    def unpack() -> IO[bytes]:
        packed = file.open()
        stream = gzip.GzipFile(fileobj=packed)
        stream.myfileobj = packed  # type: ignore[assignment]  # so that both are closed
        return io.BufferedReader(stream)

    return File(name=file.name, open=unpack, modified_at=file.modified_at)


def _is_gzip(file: File) -> bool:
    return file.name.lower().endswith(".gz")


def _on_disk(path: Path, name: str) -> File:
    modified_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return File(name=name, open=lambda: path.open("rb"), modified_at=modified_at, on_disk=path)


def _walk(folder: Path, prefix: str = "") -> Iterator[File | Problem]:
    try:
        children = sorted(os.listdir(folder))  # noqa: PTH208  # names use less memory than paths
    except OSError as error:
        yield failed(prefix or ".", f"the folder cannot be read: {error.strerror}")
        return
    for child in children:
        path, name = folder / child, prefix + child
        if _LITTER.search(child) or name == OWN_FOLDER:
            continue
        try:
            mode = path.lstat().st_mode
            if stat.S_ISDIR(mode) and child.startswith("."):
                yield warning(name, _HIDDEN)
            elif stat.S_ISDIR(mode):
                yield from _walk(path, f"{name}/")
            elif stat.S_ISREG(mode):
                yield _gunzipped(_on_disk(path, name))
            else:
                yield failed(name, _NOT_FOLLOWED if stat.S_ISLNK(mode) else "not a regular file")
        except OSError as error:
            yield failed(name, f"it cannot be read: {error.strerror}")


def _find(folder: Path, name: str) -> File | None:
    if _climbs(name) or "\0" in name:
        return None
    path = folder.resolve() / name
    with suppress(OSError, RuntimeError, UnicodeError):
        if path.resolve() == path and path.is_file():
            return _on_disk(path, name)
    return None


def _climbs(name: str) -> bool:
    return ".." in name.split("/") or re.match(r"/|[A-Za-z]:/", name) is not None


def _zip_tree(archive: zipfile.ZipFile, stem: str, limits: Limits | None) -> Tree:
    named = ((_entry_name(info), info) for info in archive.infolist())
    entries = sorted(
        ((name, info) for name, info in named if name[-1:] not in "/" and not _LITTER.search(name)),
        key=lambda entry: entry[0].split("/"),
    )
    if limits and len(entries) > limits.files:
        raise _too_many_files(limits)
    wrapper = _wrapper([name for name, _ in entries if not _climbs(name)], stem)
    found = [_zip_entry(archive, name, info, wrapper) for name, info in entries]
    files = [entry for entry in found if isinstance(entry, File)]
    _check_size(files, sum(info.file_size for _, info in entries), limits)

    def walk() -> Iterator[File | Problem]:
        if wrapper:
            yield warning(wrapper, "this folder wraps the whole zip, so it is left out of paths")
        announced = {OWN_FOLDER}
        for entry in found:
            hidden = isinstance(entry, File) and re.match(r"((?:[^/]*/)*?\.[^/]*)/", entry.name)
            if not hidden:
                yield entry
            elif hidden[1] not in announced:
                announced.add(hidden[1])
                yield warning(hidden[1], _HIDDEN)

    return Tree(walk=walk, find={file.name: file for file in files}.get)


def _entry_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & 0x800:
        with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so
            name = name.encode("cp437").decode()
    return re.sub(r"(?<![^/])\./+|(?<=/)/+", "", name.replace("\\", "/"))


def _wrapper(names: list[str], stem: str) -> str:
    """The zip's single top folder, if it is only a wrapper and not a category."""
    tops = {name.partition("/")[:2] for name in names}
    if len(tops) != 1:
        return ""
    ((top, slash),) = tops
    has_folders = any(name.count("/") > 1 for name in names)
    wraps = top == stem or (has_folders and top not in _BUILT_IN_CATEGORIES)
    return top + slash if slash and wraps else ""


def _zip_entry(
    archive: zipfile.ZipFile, name: str, info: zipfile.ZipInfo, wrapper: str
) -> File | Problem:
    if _climbs(name):
        return failed(name, "the path leads out of the archive; zip it by a relative path")
    name = name.removeprefix(wrapper)
    if stat.S_ISLNK(info.external_attr >> 16):
        return failed(name, _NOT_FOLLOWED)
    if info.flag_bits & 0x1:
        return failed(name, "it is encrypted; zip it without a password")
    # The other methods unpack a whole block at once, whatever size the entry claims.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return failed(name, "it is packed by an unusual method; zip it with deflate")
    modified_at = None
    with suppress(ValueError):
        if info.date_time[0] > 1980:  # the format's epoch, written when the time is unknown
            modified_at = datetime(*info.date_time, tzinfo=UTC)
    return _gunzipped(File(name=name, open=partial(archive.open, info), modified_at=modified_at))


def _check_size(files: list[File], size: int, limits: Limits | None) -> None:
    if limits is None:
        return
    for file in filter(_is_gzip, files):
        # A gzip file does not state its size truthfully. Damage is reported when it is read.
        with suppress(*READ_ERRORS), file.open() as stream:
            while size <= limits.unpacked_bytes and (block := stream.read(1 << 20)):
                size += len(block)
    if size > limits.unpacked_bytes:
        raise InvalidInput(
            f"the upload unpacks to over {limits.unpacked_bytes >> 20} MiB. {USE_THE_CLI}"
        )


def too_many_records(limit: int) -> InvalidInput:
    return InvalidInput(f"it holds over {limit:,} records. {USE_THE_CLI}")


def _too_many_files(limits: Limits) -> InvalidInput:
    return InvalidInput(f"the zip holds over {limits.files:,} files. {USE_THE_CLI}")
