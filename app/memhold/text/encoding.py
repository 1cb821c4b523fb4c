"""The encoding of a user's bytes, for imports and for hooks."""

import chardet

# Ordinary ASCII can pass for the first two, and a western accent or two for the rare others.
_UNLIKELY = ["utf-7", "hz", *(f"iso8859-{part}" for part in (3, 4, 10, 13, 14, 16))]


def detect_encoding(data: bytes, max_bytes: int) -> str:
    """The name of a Python codec, judged by the first `max_bytes`."""
    found = chardet.detect(
        data,
        max_bytes=max_bytes,
        # The DOS and Mac code pages would win on most short western texts.
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        prefer_superset=True,
        compat_names=False,
        exclude_encodings=_UNLIKELY,
    )
    # chardet names none for text with control characters, such as a coloured log.
    return found["encoding"] or "utf-8"
