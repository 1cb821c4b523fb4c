"""Puts any model's cosines on the default model's scale, so that thresholds hold for them all.

calibration.txt has groups of a question and five notes, from nearly the same to merely on the same
subject. If 42 pairs of those notes reach 0.85 with the default model, then another model's 0.85 is
the cosine that as many of them reach with it. A question and a note are compared on a scale of
their own, since many models embed the two differently.
"""

from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

# For each level of the default model's scale, how many of the samples' pairs reach it.
NOTE_PAIRS = {
    0.0: 10969, 0.1: 5804, 0.2: 1887, 0.3: 546, 0.4: 299, 0.5: 220, 0.6: 145,
    0.7: 103, 0.75: 69, 0.8: 56, 0.85: 42, 0.9: 22, 0.95: 5,
}  # fmt: skip
QUESTION_PAIRS = {0.0: 3916, 0.1: 1554, 0.2: 406, 0.3: 176, 0.4: 122, 0.5: 78, 0.6: 40, 0.7: 15}

_GRID = np.linspace(-1, 1, 401)


@dataclass(frozen=True)
class Calibration:
    """A model's own cosine at each level of `NOTE_PAIRS` and of `QUESTION_PAIRS`."""

    notes: tuple[float, ...] = tuple(NOTE_PAIRS)
    questions: tuple[float, ...] = tuple(QUESTION_PAIRS)

    @classmethod
    def measure(cls, *, questions: NDArray[np.float32], notes: NDArray[np.float32]) -> Self:
        """From a model's vectors for `samples()`."""
        note_pairs = (notes @ notes.T)[np.triu_indices(len(notes), k=1)]
        return cls(
            notes=_at_ranks(note_pairs, NOTE_PAIRS),
            questions=_at_ranks(questions @ notes.T, QUESTION_PAIRS),
        )

    def between_notes(self, cosine: float) -> float:
        return float(np.interp(cosine, (-1, *self.notes, 1), (-1, *NOTE_PAIRS, 1)))

    def all_between_notes(self, cosines: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(np.interp(np.asarray(cosines), _GRID, self._curves[0]))

    def all_to_question(self, cosines: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(np.interp(np.asarray(cosines), _GRID, self._curves[1]))

    @cached_property
    def _curves(self) -> NDArray[np.float64]:
        scales = (self.notes, NOTE_PAIRS), (self.questions, QUESTION_PAIRS)
        return np.array([np.interp(_GRID, (-1, *own, 1), (-1, *to, 1)) for own, to in scales])


def samples() -> tuple[list[str], list[str]]:
    """The questions, and the notes."""
    text = (resources.files("memhold.embeddings") / "calibration.txt").read_text("utf-8")
    groups = [group.splitlines() for group in text.split("\n\n")]
    return [group[0] for group in groups], [note for group in groups for note in group[1:]]


def _at_ranks(cosines: NDArray[np.float32], ranks: dict[float, int]) -> tuple[float, ...]:
    falling = np.sort(cosines, axis=None)[::-1]
    # The mean of the values around a rank is steadier than the one at it.
    return tuple(round(float(falling[rank - 3 : rank + 3].mean()), 4) for rank in ranks.values())
