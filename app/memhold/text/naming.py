"""The names that a note answers to, and those that a mention asks for.

A name that starts with a slash is a whole path, and one with two is a route: the address of a page
on a site that is made from the files. Any other may fit several notes.
"""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import yaml

from memhold.text import days, front_matter
from memhold.text.mentions import MAX_TARGET, NOTE_SUFFIX, NOTION_ID, Mention

MAX_ALIASES = 100
MAX_DEPTH = 10
# Where import puts the files of a folder's top level.
_TOP = "misc"
_MAX_ENTRY = 8000
_ENTRY = re.compile(
    r"""(?<=[\r\n])(?:[ \t]*+(?="))?"?(?P<key>alias|aliases|permalink|id|slug)"?[ \t]*+:"""
    r"[^\r\n]*+(?>[\r\n]++(?:[ \t]|- )[^\r\n]*+)*+",
    re.IGNORECASE,
)
# Docusaurus leaves out a number that only orders the files, but no date or version.
NUMBER_PREFIX = re.compile(r"(?<![^/])(?!\d++[-_.]\d)\d++\s*+[-_.]++\s*+(?=[^\s/])")
_SITE_ROOT = re.compile(r"/docs\Z|.*?(?:/docs(?=/)|(?=/blog/))")
_POST_DATE = re.compile(r"(?<=/)(\d{4})[-/](\d\d)[-/](\d\d)[-/]")
_FOLDER_PAGE = re.compile(r"/(?:index|readme)\Z")


def folded(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name[: 2 * MAX_TARGET].split()))
    return NOTE_SUFFIX.sub("", name).casefold()


def files(path: str, source_path: object) -> list[str]:
    """Where the note may stand as a file: where it was imported from, and at its path."""
    category, _, slug = path.partition("/")
    if isinstance(source_path, str) and source_path.strip("/"):
        return [f"/{source_path.strip('/')[-MAX_TARGET:]}", f"/{path}"]
    return [f"/{path}", f"/{slug}"] if category == _TOP and "/" not in slug else [f"/{path}"]


def folders(path: str, source_path: object) -> list[str]:
    """The folders around a note, outermost first. A file's own go on below those of its path."""
    parts = path.split("/")[:-1]
    deeper = source_path.split("/")[:-1] if isinstance(source_path, str) else []
    if deeper != parts[len(parts) - len(deeper) :]:
        parts += [folded(part)[:40] for part in deeper[:MAX_DEPTH]]
    return ["".join(f"{part}/" for part in parts[:depth]) for depth in range(len(parts) + 1)]


def of_files(paths: Sequence[str]) -> list[str]:
    """Each whole path, and its endings."""
    names = []
    for path in paths:
        parts = path.split("/")[1:]
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        names += [path, *endings[-MAX_DEPTH:]]
    return list(dict.fromkeys(map(folded, names)))


def aliases(markdown: str, paths: Sequence[str]) -> list[str]:
    """What else a note with this text, which stands at these `files`, answers to."""
    entries = _entries(markdown)
    file = paths[0]
    folder, stem = posixpath.split(folded(file))
    # Docusaurus takes a file with its folder's name for the folder's page.
    pages = [file, *([folder] if folder.endswith(f"/{stem}") else [])]
    pages += [posixpath.join(folder, own) for key in ("id", "slug") for own in entries.get(key, ())]
    routes = [f"/{route}" for route in map(_route, pages) if route != folded(file)]
    return list(dict.fromkeys([*_declared(markdown, entries), *routes, *_ids(file)]))


def paths_for(mention: Mention, origins: Sequence[str]) -> list[str]:
    """The whole paths that a mention may mean, if it is written in one of these files."""
    target = mention.target
    if mention.wiki and "/" not in target:
        return []
    paths = [_joined(posixpath.dirname(origin), target) for origin in origins]
    routes = [] if mention.wiki else _routes(target, origins[0])
    # A note whose route is its path has no name for it.
    paths += [name for route in routes for name in (f"/{route}", route)]
    return list(dict.fromkeys(paths if _is_anchored(target) else [*paths, _joined("/", target)]))


def names_for(mention: Mention) -> list[str]:
    """What to look for anywhere, if no note is at those paths."""
    if _is_anchored(mention.target):
        return _ids(mention.target)
    return list(dict.fromkeys([folded(mention.target), *_ids(mention.target)]))


def sought(mention: Mention, origins: Sequence[str]) -> list[str]:
    return [*paths_for(mention, origins), *names_for(mention)]


def _declared(markdown: str, entries: dict[str, list[str]]) -> list[str]:
    start, end = front_matter.span(markdown)
    properties = front_matter.page_properties(markdown)
    permalinks = entries.get("permalink", [])
    names = [
        front_matter.title(markdown[start:end]) or properties.get("title", ""),
        *entries.get("aliases", ()),
        *entries.get("alias", ()),
        *front_matter.pages_in(properties.get("alias", ""))[:MAX_ALIASES],
        *permalinks,
        # basic-memory puts its project first, and accepts a link with or without it.
        *(permalink.strip("/").partition("/")[2] for permalink in permalinks),
    ]
    return list(filter(None, (folded(name).strip("/") for name in names)))


def _ids(name: str) -> list[str]:
    """What stays the same however a file's name is spelled: Notion's id, or a journal's day."""
    if page := NOTION_ID.search(name):
        return [page[1]]
    is_file = name.startswith("/")
    day = days.whole(folded(posixpath.basename(name) if is_file else name))
    return [day.isoformat()] if day else []


def _routes(target: str, origin: str) -> list[str]:
    """The routes that an address may mean. One that is relative and names a file means no other."""
    if target.startswith(("/", "@site/")):
        return [_route(target.removeprefix("@site"))]
    if NOTE_SUFFIX.search(target):
        return []
    # Where a site's addresses end in a slash, a page is a folder of its own.
    bases = posixpath.dirname(origin), origin
    return [_route(posixpath.join(base, target)) for base in bases]


def _route(path: str) -> str:
    """The same for a file and for its address, wherever in the tree the site's folder is."""
    path = folded(posixpath.normpath(path)).removesuffix(".html")
    if root := _SITE_ROOT.match(path):
        path = path[root.end() :]
    path = NUMBER_PREFIX.sub("", _FOLDER_PAGE.sub("", path))
    return _POST_DATE.sub(r"\1/\2/\3/", path) or "/"


def _joined(folder: str, target: str) -> str:
    return folded(posixpath.normpath(posixpath.join(folder, target)))


def _is_anchored(target: str) -> bool:
    return target.startswith(("/", "./", "../"))


def _entries(markdown: str) -> dict[str, list[str]]:
    """The fields of the front matter that name the note."""
    found = _ENTRY.finditer(markdown, *front_matter.span(markdown))
    return {
        entry["key"].lower(): _values(entry[0][:_MAX_ENTRY].lstrip())[:MAX_ALIASES]
        for entry in islice(found, 8)
    }


def _values(entry: str) -> list[str]:
    """The texts after a YAML key. A single one may list several, with commas."""
    values: list[str] = []
    listed = False
    with suppress(yaml.YAMLError, ValueError, OverflowError):
        for count, event in enumerate(yaml.parse(entry, Loader=yaml.BaseLoader)):
            if count > 2 * MAX_ALIASES:
                break
            listed |= isinstance(event, yaml.SequenceStartEvent)
            if isinstance(event, yaml.ScalarEvent):
                values += [event.value] if listed else event.value.split(",")
    return [value for value in values[1:] if value.isprintable()]
