"""Reads a chat message, as OpenAI or Anthropic shapes it: who speaks, and what is worth finding.

Both keep adding kinds of tool, so only speech and what has no words are known by name. Of any other
item the texts are taken, less its bookkeeping.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

Message = dict[str, Any]

MAX_BYTES = 10 * 2**20
MAX_NESTING = 64
# Of each tool call, tool result or attached document.
MAX_TOOL_CHARS = 8000
ROLES = {
    "user": "user", "assistant": "assistant", "system": "system", "developer": "system",
    "summary": "summary", "tool": "tool", "function": "tool",
}  # fmt: skip

_SPEECH = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_WORDLESS = re.compile(
    r"thinking|^reasoning|image|audio|screenshot|^compaction_|^configuration"
    r"|^item_reference|^fallback|^tool_(?:addition|removal)"
)
# In these a tool's own keys begin, and every one of them may matter.
_ARGUMENTS = ("arguments", "input")
_BOOKKEEPING = re.compile(
    r"(?:\w*_)?(?:id|type|url|format)|encrypted_\w+|role|at|status|phase|caller|execution|detail"
    r"|signature|fingerprint|cache_control|prompt_cache_breakpoint|annotations|citations|logprobs"
    r"|tools|tool_changes|data|file_data"
)
# Where the SDKs put bytes, or what only the model can read.
_OPAQUE = re.compile(r"data|file_data|result|signature|encrypted_\w+")
_DATA_URL = re.compile(r"data:[\w/+.=;-]{0,100};base64,[A-Za-z0-9+/=]*+")
_BASE64 = re.compile(
    r"(?<![\w+/-])(?:[A-Za-z0-9+/_-]{256,}+|(?>[A-Za-z0-9+/]{60,80}\r?\n){4,}+[A-Za-z0-9+/]*+)={0,2}"
)


def parse(sent: str) -> Message:
    """Takes JSON. Raises ValueError."""
    try:
        if len(sent.encode()) > MAX_BYTES:
            raise ValueError("the limit is 10 MiB of JSON; send an image by its URL")
        message: Message = json.loads(sent)
        json.dumps(message, ensure_ascii=False, allow_nan=False).encode()  # as a reply will
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error}); export it again, or leave it out") from None
    except (UnicodeEncodeError, RecursionError):
        raise ValueError("it has half a surrogate pair, or is nested too deeply") from None
    if problem := _problem_with(message):
        raise ValueError(problem)
    return message


def _problem_with(message: Any) -> str | None:
    if not isinstance(message, dict):
        return 'a message is an object, such as {"role": "user", "content": "..."}'
    if _nesting(message) > MAX_NESTING:
        return f"it is nested more than {MAX_NESTING} deep"
    role = message.get("role")
    if role is None:
        is_item = isinstance(message.get("type") or message.get("id"), str)
        is_speech = message.get("type") in (None, "message") and "content" in message
        return None if is_item and not is_speech else "give its role, or the type of its item"
    if not isinstance(role, str) or role not in ROLES:
        return f"role is one of {', '.join(ROLES)}"
    if (
        "content" not in message
        and role != "assistant"
        and message.get("type") in (None, "message")
    ):
        return "content is required"
    if not isinstance(message.get("content"), str | list | None):
        return "content is text, a list of parts, or null"
    return None if isinstance(message.get("name"), str | None) else "name is text"


def role_of(message: Message) -> str:
    """Anthropic has the user hand in what a tool answered."""
    if not message.get("role"):
        return "tool" if _kind(message).endswith("_output") else "assistant"
    parts = message.get("content")
    if parts and isinstance(parts, list) and all(_kind(part) == "tool_result" for part in parts):
        return "tool"
    return ROLES[message["role"]]


def name_of(message: Message) -> str:
    """Of the speaker, or "". On an item with no role, `name` is a tool's."""
    return _storable(message.get("name") or "").strip() if message.get("role") else ""


def text_of(message: Message) -> str:
    """What was said, word for word, and the words of tool calls and results. Never blank."""
    if not message.get("role"):
        parts: list[Any] = [message]
    else:
        content, calls = message.get("content"), message.get("tool_calls")
        parts = [*content] if isinstance(content, list) else [content]
        parts += [message.get("refusal"), message.get("function_call")]
        parts += calls if isinstance(calls, list) else []
    is_tools = role_of(message) == "tool"
    texts = (_storable(_without_blobs(_of_part(part, is_tools))) for part in parts if part)
    if said := "\n\n".join(text for text in texts if text.strip()):
        return said
    kinds = dict.fromkeys(filter(str.isidentifier, map(_kind, parts)))
    return f"[{', '.join(kinds)[:100] or 'empty'}]"


def same(first: Message, second: Message) -> bool:
    """A caller moves its marks for the prompt cache along a transcript as that grows."""
    return first == second or bool(_unmarked(first) == _unmarked(second))


def lines(value: Any) -> Iterator[str]:
    """Every text in it that a person could read, each behind its key."""
    for key, leaf in _leaves(value):
        if isinstance(leaf, str) and not (_OPAQUE.fullmatch(key) and _BASE64.match(leaf)):
            yield f"{key}: {_DATA_URL.sub('', leaf)}"


def rewritten(value: Any, change: Callable[[str], str], depth: int = 0) -> Any:
    """With `change` applied to each text and key, also within a text that is JSON."""
    if isinstance(value, dict):
        return {change(key): rewritten(item, change, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [rewritten(item, change, depth + 1) for item in value]
    if not isinstance(value, str):
        return value
    inner = _decoded(value, depth)
    if inner is not value and (new := rewritten(inner, change, depth + 1)) != inner:
        return json.dumps(new)
    return change(value)


def _of_part(part: Any, is_tools: bool) -> str:
    said = part.get(_SPEECH.get(_kind(part), "")) if isinstance(part, dict) else part
    if isinstance(said, str) and not is_tools:
        return said
    words = (_without_blobs(each) for each in _words(part))
    return "\n".join(filter(None, words))[:MAX_TOOL_CHARS]


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from _entries(value)
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, dict) and not _WORDLESS.search(kind := _kind(value)):
        # The name of a tool goes before its arguments.
        for key, item in sorted(value.items(), key=lambda entry: entry[0] != "name"):
            if key in _ARGUMENTS:
                yield from _entries(item)
            elif (key, kind) == ("data", "text") or not _BOOKKEEPING.fullmatch(key):
                yield from _words(item)


def _entries(value: Any) -> Iterator[str]:
    """A tool's JSON, as lines of `key: value`."""
    for key, leaf in _leaves(value):
        if leaf not in (None, ""):
            text = leaf if isinstance(leaf, str) else json.dumps(leaf)
            yield f"{key}: {text}" if key else text


def _leaves(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each plain value with its nearest key, also within a text that is JSON."""
    if isinstance(inner := _decoded(value, depth), dict):
        for name, item in inner.items():
            yield from _leaves(item, name, depth + 1)
    elif isinstance(inner, list):
        for item in inner:
            yield from _leaves(item, key, depth + 1)
    else:
        yield key, inner


def _decoded(value: Any, depth: int) -> Any:
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            if depth + _nesting(decoded := json.loads(value)) <= MAX_NESTING:
                return decoded
    return value


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        level = [
            item for each in level for item in (each.values() if isinstance(each, dict) else each)
        ]
        depth += 1
    return depth


def _kind(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    return kind if isinstance(kind, str) else ""


def _without_blobs(text: str) -> str:
    # A long row of dashes, or a list of hashes, is no blob.
    return _BASE64.sub(
        lambda run: "…" if len(set(run[0])) > 20 else run[0], _DATA_URL.sub("…", text)
    )


def _storable(text: str) -> str:
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def _unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unmarked, value))
    if not isinstance(value, dict):
        return value
    marks = ("cache_control", "prompt_cache_breakpoint")
    return {key: _unmarked(item) for key, item in value.items() if key not in marks}
