"""Finding the note that a path or a relative markdown link names."""

import posixpath
import re
from contextlib import suppress
from urllib.parse import unquote

from memhold.documents.reading import find_document
from memhold.errors import InvalidInput, NotFound
from memhold.server.console.request import ConsoleRequest
from memhold.storage.document import DocumentInfo
from memhold.storage.paths import Path
from memhold.transfer.formats.markdown import stem
from memhold.transfer.reading.paths import path_of


async def note_at(console: ConsoleRequest, beside: DocumentInfo, path: str) -> DocumentInfo | None:
    """In the tenant of `beside`. None if the path is malformed, unused or unreadable."""
    if path.count("/") in (1, 2):
        with suppress(NotFound, InvalidInput):
            place = Path.parse(path)._asdict()
            return await console.run(find_document, tenant_id=beside.tenant_id, **place)
    return None


async def linked_note(console: ConsoleRequest, note: DocumentInfo, href: str) -> DocumentInfo:
    """Resolves the link as if the notes were files, and maps the result as import would."""
    if not (file := unquote(re.split("[?#]", href)[0])):
        return note
    for origin in _origins(note):
        target = posixpath.normpath(posixpath.join("/", posixpath.dirname(origin), file))
        # A slug may itself end in ".md".
        for path in dict.fromkeys([_imported_as(target), path_of(target[1:].split("/"))]):
            if found := await note_at(console, note, path):
                return found
    raise NotFound("no such note.")


def anchor(heading: str) -> str:
    """What a fragment and its heading share, however the author's tool spells fragments."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _origins(note: DocumentInfo) -> list[str]:
    """Where the note's file may have been. Import may add a category, and joins deep folders."""
    source = note.metadata.get("source_path", note.slug)
    files = [file for file in (str(source), f"{note.category}/{source}") if file != note.path]
    return [*(file for file in files if _imported_as(file) == note.path), note.path]


def _imported_as(file: str) -> str:
    return path_of([*filter(None, file.split("/")[:-1]), stem(file)])
