"""MkDocs and Docusaurus. On their sites a declared title comes first, and `#word` is no tag."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from memhold.errors import InvalidInput
from memhold.text.naming import NUMBER_PREFIX
from memhold.transfer.formats.programs.plain import Page, Program
from memhold.transfer.reading import yaml_fields

_DOCUSAURUS_SETTINGS = [f"docusaurus.config.{suffix}" for suffix in ("js", "ts", "mjs", "cjs")]
_DOCUSAURUS_KEYS = re.compile(r"(?:sidebar|pagination)_\w+|hide_title|hide_table_of_contents")
_INDEXES = ("index", "readme")
_META_LINES = re.compile(r"(?>[\w-]++:.*+\n(?>    .*+\n)*+)++")
_META_LINE = re.compile(r"^([\w-]++):(.*+(?>\n    .*+)*+)", re.MULTILINE)


@dataclass(frozen=True)
class MkDocs(Program):
    nav_title: str | None = None
    is_home: bool = False

    def properties(self, page: Page) -> dict[str, Any]:
        """MultiMarkdown's `Key: value` lines, which MkDocs takes in place of front matter."""
        lines = _META_LINES.match(page.body, 0, yaml_fields.MAX_FRONT_MATTER)
        found = _META_LINE.findall(lines[0]) if lines else []
        return {key.lower(): " ".join(value.split()) for key, value in found}

    def title(self, page: Page, declared: str | None) -> str | None:
        name = "Home" if self.is_home else re.sub("[-_]", " ", _own_name(page))
        fallback = name.capitalize() if name.islower() else name
        return self.nav_title or declared or page.heading or fallback

    def tags(self, page: Page) -> list[str]:
        return []


@dataclass(frozen=True)
class Docusaurus(Program):
    def title(self, page: Page, declared: str | None) -> str | None:
        name = page.front.get("id") or NUMBER_PREFIX.sub("", _own_name(page))
        return declared or page.heading or str(name)

    def tags(self, page: Page) -> list[str]:
        return []


def by_settings(read: Callable[[str], str | None]) -> Callable[[str], Program | None] | None:
    if settings := read("mkdocs.yml") or read("mkdocs.yaml"):
        return _mkdocs(settings)
    return (lambda _: Docusaurus()) if any(map(read, _DOCUSAURUS_SETTINGS)) else None


def by_file(page: Page) -> Docusaurus | None:
    is_own = page.name.lower().endswith(".mdx") or any(map(_DOCUSAURUS_KEYS.fullmatch, page.front))
    return Docusaurus() if is_own else None


def _mkdocs(text: str) -> Callable[[str], MkDocs | None]:
    try:
        settings = yaml_fields.parse(text, len(text))
    except (yaml_fields.NotYaml, InvalidInput) as error:
        raise InvalidInput(f"it is not YAML that MkDocs would take: {error}") from error
    folder = posixpath.normpath(str(settings.get("docs_dir") or "docs")) + "/"
    # Of a file that is listed twice, the first entry counts.
    titles = dict(reversed(list(_nav_titles(settings.get("nav")))))

    def for_file(name: str) -> MkDocs | None:
        if folder != "./" and not name.startswith(folder):
            return None
        name = name.removeprefix(folder)
        return MkDocs(titles.get(name), is_home=name in ("index.md", "README.md"))

    return for_file


def _nav_titles(nav: object) -> Iterator[tuple[str, str]]:
    for entry in nav if isinstance(nav, list) else [nav]:
        for title, target in entry.items() if isinstance(entry, dict) else ():
            if isinstance(target, str):
                yield posixpath.normpath(target), title
            else:
                yield from _nav_titles(target)


def _own_name(page: Page) -> str:
    """A folder's page has the folder's name."""
    folder = posixpath.basename(posixpath.dirname(page.name))
    return folder if folder and page.stem.lower() in _INDEXES else page.stem
