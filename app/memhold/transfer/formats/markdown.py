"""Markdown files, those of Obsidian and basic-memory vaults included."""

import json
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

import yaml

from memhold.errors import InvalidInput
from memhold.storage.drafts import MAX_CONTENT_BYTES
from memhold.text import front_matter
from memhold.text.headings import DEFINITION, scan
from memhold.transfer.reading.decoding import Text
from memhold.transfer.reading.fields import MAX_LABEL, Fields, title_for
from memhold.transfer.reading.paths import digest, path_of
from memhold.transfer.reading.screening import TOO_LARGE
from memhold.transfer.records import End, Item, Link, Note

MAX_LINKS = 1000
MAX_FRONT_MATTER = 64 * 1024

_MAX_EXPANDED = 16 * MAX_FRONT_MATTER
_MAX_DEPTH = 50
_UNBOUNDED = "its front matter expands without bound; remove the YAML aliases or nesting"
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_JSON_SCALAR = re.compile(r"true|false|null|0|-?[1-9]\d{0,14}|-?(?:0|[1-9]\d{0,8})\.\d{0,5}[1-9]")
_SUFFIX = re.compile(r"\.(md|markdown|txt)$", re.IGNORECASE)
_ATTACHMENT = re.compile(
    r"\.(png|jpe?g|gif|svg|webp|avif|pdf|mp[34]|m4a|wav|mov|webm|canvas|base)$"
)
_WIKILINK = re.compile(r"\[\[([^\[\]\n]{1,500})\]\]")
_RELATION = re.compile(r'(?:"([^"\n]+)"|([^\s"\[]+))\s+\[\[[^\[\]\n]+\]\](?:\s*\(.*\))?')
_OBSERVATION = re.compile(r"\[[^\[\]]{2,}\] ")
_TAG = re.compile(r"(?<!\S)#(?!\d+\b)(\w[\w/-]*)")
_CODE_SPAN = re.compile(r"``[^\n]{0,2000}?``|`[^`]*`")
# The marks of the quotes and list items around a block, and a heading's hashes.
_LEAD = re.compile(r"((?:[ \t>]|(?:[-+*]|[0-9]{1,9}[.)])[ \t])*+)(?:(#{1,6})(?!\S)[ \t]*+)?")
_LINE_BREAK = re.compile(r"(?:\r\n?|\n)[ \t>]*+")
_PROJECT_CONTEXT = {"role": "system", "importance": 0.8}


class _NotYaml(Exception):
    """The block is no set of YAML fields. The text is still worth importing."""


def has_suffix(name: str) -> bool:
    return _SUFFIX.search(name) is not None


def stem(name: str) -> str:
    return _SUFFIX.sub("", posixpath.basename(name))


def content_of(text: Text) -> str:
    content = text.read(MAX_CONTENT_BYTES + 1)
    if len(content) > MAX_CONTENT_BYTES:
        raise InvalidInput(TOO_LARGE)
    return content


def read(text: Text, *, category: str | None) -> Iterator[Item]:
    content = content_of(text)
    name = unicodedata.normalize("NFC", text.file.name) or digest(content, 16)
    start, end = front_matter.span(content)
    block, body = content[start:end][len("---") : -len("---")], content[end:]
    fields = _fields(name, block)
    marks = _scan(body)
    marks.links[:0] = [(target, None) for target in _WIKILINK.findall(block)]

    permalink, declared = fields.rest.get("permalink"), fields.text("title")
    # It is basic-memory's id for a note. One that starts with a slash is a web site's address.
    if not isinstance(permalink, str) or permalink.startswith("/"):
        permalink = None
    parts = [part for part in (permalink or _SUFFIX.sub("", name)).split("/") if part] or [name]
    path = path_of([category, *parts] if category else parts)
    if f"{path}.md" not in (name, f"misc/{name}") and text.file.name:
        fields.rest["source_path"] = name
    title = declared or (stem(name) if text.file.name else None)
    is_context = stem(name) in ("CLAUDE", "MEMORY")
    listed = fields.strings("tags") + fields.strings("tag")
    tags = [tag.lstrip("#") for entry in listed for tag in re.split(r"(?<!\s)\s++(?=#)", entry)]
    tags += marks.tags + (["project-context"] if is_context else [])
    created_at = fields.time("created") or fields.time("date") or text.file.modified_at
    updated_at = fields.time("modified") or fields.time("updated") or text.file.modified_at
    names = _names(name, permalink, declared, *Fields(name, fields.rest).strings("aliases"))
    note = Note(
        location=name,
        path=path,
        content=content,
        # basic-memory, which writes the permalink, goes by the declared title and not the heading.
        title=None if marks.titled and not (permalink and declared) else title_for(body, title),
        created_at=created_at,
        updated_at=updated_at,
        links=_links(fields, End(shown=name, names=names[:1]), marks.links),
        attributes=fields.attributes(
            tags=[tag for tag in tags if tag], **(_PROJECT_CONTEXT if is_context else {})
        ),
        names=names,
    )
    return fields.emit(note)


def _fields(name: str, block: str) -> Fields:
    try:
        values = _parse_yaml(block) if block else {}
    except _NotYaml as error:
        fields = Fields(name, {})
        fields.warn(f"its front matter is kept as text only, since it cannot be read: {error}")
        return fields
    known = {"title", "tags", "tag", "aliases", "created", "date", "modified", "updated"}
    return Fields(name, {k.lower() if k.lower() in known else k: v for k, v in values.items()})


def _parse_yaml(block: str) -> dict[str, Any]:
    """Without YAML's surprises: `no` and dates stay as written, and no tag constructs an object."""
    if len(block) > MAX_FRONT_MATTER:
        raise _NotYaml(f"it is over {MAX_FRONT_MATTER:,} characters long")
    try:
        _check_depth(block)
        root = yaml.compose(block, _Loader)
        fields = {} if root is None else _Expansion().value(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _NotYaml(f"line {line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise _NotYaml("it holds a character that YAML does not allow") from error
    except RecursionError as error:
        raise InvalidInput(_UNBOUNDED) from error
    if not isinstance(fields, dict):
        raise _NotYaml("it is not a set of `key: value` fields")
    return fields


def _check_depth(block: str) -> None:
    """Checked first, since deep nesting would overflow the stack of PyYAML's C composer."""
    depth = 0
    for event in yaml.parse(block, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise InvalidInput(_UNBOUNDED)


class _Expansion:
    """Counts what aliases expand to, which a short block can make as large as it likes."""

    def __init__(self) -> None:
        self._size = 0

    def value(self, node: yaml.Node) -> Any:
        self._size += 8 + len(node.value)
        if self._size > _MAX_EXPANDED:
            raise InvalidInput(_UNBOUNDED)
        if isinstance(node, yaml.MappingNode):
            return {str(self.value(key)): self.value(value) for key, value in node.value}
        if isinstance(node, yaml.SequenceNode):
            members = [self.value(member) for member in node.value]
            return [json.dumps(m) if isinstance(m, int | float) else m for m in members]
        if isinstance(node, yaml.ScalarNode) and not node.style:
            if node.value in ("", "~"):
                return None
            if _JSON_SCALAR.fullmatch(node.value):
                return json.loads(node.value)
        return node.value


@dataclass
class _Marks:
    titled: bool = False
    tags: list[str] = field(default_factory=list)
    links: list[tuple[str, str | None]] = field(default_factory=list)


def _scan(body: str) -> _Marks:
    """Finds the title, tags and wikilinks outside code."""
    if "[[" not in body and not _TAG.search(body) and body.lstrip("\r\n").startswith("# "):
        return _Marks(titled=True)
    marks = _Marks()
    for containers, hashes, text in _prose(body):
        marks.titled |= hashes == "#"
        prose = _CODE_SPAN.sub("`", text)
        is_item = containers.rstrip().endswith(tuple("-+*.)"))
        first_line, _, rest = prose.partition("\n")
        typed = _RELATION.fullmatch(first_line.strip()) if is_item else None
        label = (typed[1] or typed[2])[:MAX_LABEL] if typed else None
        marks.links += [(target, label) for target in _WIKILINK.findall(first_line)]
        marks.links += [(target, None) for target in _WIKILINK.findall(rest)]
        # The tags of a basic-memory observation belong to that line, not to the note.
        if not (is_item and _OBSERVATION.match(prose)):
            marks.tags += _TAG.findall(_WIKILINK.sub("", prose))
    return marks


def _prose(body: str) -> Iterator[tuple[str, str | None, str]]:
    """Each heading and paragraph, at any depth: the two parts of its `_LEAD`, and its text."""
    starts = ((line.start(), kind) for line, _, kind in scan(body, 0) if kind)
    for (start, kind), (end, _) in pairwise(chain(starts, [(len(body), "end")])):
        if kind in ("heading", "paragraph") and (lead := _LEAD.match(body, start)):
            text, at = _LINE_BREAK.sub("\n", body[lead.end() : end]), 0
            # The address in a definition such as `[top]: #usage` is no tag.
            while kind == "paragraph" and (definition := DEFINITION.match(text, at)):
                at = definition.end()
            yield lead[1], lead[2], text[at:]


def _key(name: str) -> str:
    return "wiki:" + unicodedata.normalize("NFC", _SUFFIX.sub("", name.strip())).casefold()


def _names(file: str, permalink: str | None, title: str | None, *aliases: str) -> tuple[str, ...]:
    parts = file.split("/")
    endings = ["/".join(parts[start:]) for start in range(len(parts))][:10]
    # basic-memory puts its project before a permalink, and accepts a link with or without it.
    unprefixed = permalink.partition("/")[2] if permalink else None
    known_as = [f"/{file}", permalink, *endings, title, *aliases[:100], unprefixed]
    return (f"file:{file}", *dict.fromkeys(_key(name) for name in known_as if name))


def _links(fields: Fields, source: End, found: list[tuple[str, str | None]]) -> tuple[Link, ...]:
    labels: dict[str, str | None] = {}
    for written, label in found:
        target = re.split(r"\\?\||#(?=.)", written)[0].rpartition("::")[2].strip()
        if target and not _ATTACHMENT.search(target.lower()):
            labels[target] = labels.get(target) or label
    if len(labels) > MAX_LINKS:
        fields.warn(f"only its first {MAX_LINKS:,} wikilinks became links; all stay in the text")
    folder = posixpath.dirname(f"/{source.shown}")
    nearest = {target: posixpath.normpath(posixpath.join(folder, target)) for target in labels}
    return tuple(
        Link(
            location=fields.location,
            source=source,
            target=End(shown=target, names=(_key(nearest[target]), _key(target))),
            label=label,
        )
        for target, label in list(labels.items())[:MAX_LINKS]
    )
