"""What the rest of memhold needs from an embedding model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memhold.embeddings.calibration import Calibration
from memhold.embeddings.pieces import Cutter, Piece
from memhold.errors import Unavailable

Vectors = NDArray[np.float32]


class TextRefused(Unavailable):
    """The provider works, and yet gives no vector for one of the texts."""


@dataclass(frozen=True)
class Identity:
    """Vectors are comparable only within one identity. Dimension 0 means keywords only."""

    provider: str
    model: str
    dimension: int

    def __str__(self) -> str:
        return f"{self.provider}/{self.model} ({self.dimension} dimensions)"


class Embedder(ABC):
    """Vectors have unit length. A provider that is away raises `Unavailable`."""

    identity: Identity
    calibration = Calibration()
    cutter = Cutter()

    @property
    def answers_at_once(self) -> bool:
        """A short text would now take milliseconds, so a transaction may wait for its vector."""
        return False

    def cut(self, heading: str | None, content: str) -> list[Piece]:
        """Pieces that cover all of a section; none if keywords only. Takes CPU time."""
        return self.cutter.cut(heading, content) if self.identity.dimension else []

    @abstractmethod
    async def embed_query(self, text: str) -> Vectors:
        """One vector. Never waits behind bulk work."""

    @abstractmethod
    async def embed_passages(self, texts: Sequence[str], *, bulk: bool = False) -> Vectors:
        """One row for each text, in order. Bulk work gives way to everything else."""

    def use_all_cores(self) -> None:  # noqa: B027
        """For a process that serves nobody. Else a local model's bulk work leaves a core free."""

    def calibrate(self, cosine: float) -> float:
        """The cosine of two passages, on the default model's scale. Never decreases."""
        return self.calibration.between_notes(cosine)

    async def close(self) -> None:  # noqa: B027
        """Calls under way finish. A local model is freed with the last reference to it."""
