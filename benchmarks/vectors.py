"""A model's vectors for the corpus, kept on disk, since making them takes minutes."""

import hashlib
import re
from pathlib import Path

import numpy as np
import platformdirs

from benchmarks.report import announce
from memhold.embeddings.base import Embedder, Vectors

CACHE = platformdirs.user_cache_path("memhold", appauthor=False) / "benchmark-vectors"
BATCH = 1000


async def embedded(embedder: Embedder, texts: list[str], *, cache: Path) -> dict[str, Vectors]:
    """Each text's vector. An interrupted run keeps its finished batches."""
    folder = cache / re.sub(r"\W+", "-", str(embedder.identity)).strip("-")
    folder.mkdir(parents=True, exist_ok=True)
    known: dict[str, Vectors] = {}
    for path in folder.glob("*.npz"):
        with np.load(path) as saved:
            known.update(zip(saved["digests"].tolist(), saved["vectors"], strict=True))
    missing = [text for text in dict.fromkeys(texts) if _digest(text) not in known]
    for start in range(0, len(missing), BATCH):
        announce(f"Embedding, once only: {start:,} of {len(missing):,} texts done")
        batch = missing[start : start + BATCH]
        digests = [_digest(text) for text in batch]
        vectors = await embedder.embed_passages(batch)
        draft = folder / f"{digests[0]}.draft"
        with draft.open("wb") as file:
            np.savez(file, digests=digests, vectors=vectors)
        draft.replace(draft.with_suffix(".npz"))
        known.update(zip(digests, vectors, strict=True))
    return {text: known[_digest(text)] for text in texts}


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
