"""A tokeniser and an ONNX graph, run on one text at a time.

An int8 graph scales its activations by the largest value in the batch, so a batched text's vector
depends on the others. One at a time it depends on the text alone, and nothing is spent on padding.
On a single thread a batch would be no faster, except for the shortest texts.
"""

from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from memhold.embeddings.base import Vectors
from memhold.embeddings.pieces import CHARS_PER_TOKEN

Feed = dict[str, NDArray[np.int64]]


class Network:
    """Safe to share between threads. Input past `window` tokens is dropped."""

    def __init__(self, *, tokenizer: Path, graph: Path, window: int) -> None:
        tokenizers.set_max_threads(1)
        spec = tokenizers.Tokenizer.from_file(tokenizer)
        spec.padding = None
        spec.truncation = tokenizers.Truncation(window)
        self._tokenizer = spec.compile()
        self._max_chars = window * CHARS_PER_TOKEN * 2
        self._session = _open(graph)
        self._inputs = [node.name for node in self._session.get_inputs()]
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def count(self, text: str) -> int:
        return len(
            self._tokenizer.encode(
                text, add_special_tokens=False, encode_special_tokens=True, truncation=None
            )
        )

    def encode(self, text: str, pair: str | None = None) -> Feed:
        """The graph's input for one text, or for two read together."""
        text = text[: self._max_chars]
        encoding = self._tokenizer.encode(
            text if pair is None else (text, pair[: self._max_chars]),
            encode_special_tokens=True,  # "[SEP]" in a note is text like any other
        )
        columns = {
            "input_ids": encoding.ids,
            "token_type_ids": encoding.type_ids,
            "attention_mask": encoding.attention_mask,
            "position_ids": range(len(encoding)),
        }
        return {name: np.array([columns[name]], np.int64) for name in self._inputs}

    def run(self, feed: Feed) -> Vectors:
        output: Vectors = self._session.run([self._output], feed)[0][0]
        return output


def _open(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Only the caller's own thread. A second one would take the core that the database needs.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for every text length
    options.log_severity_level = 4  # failures are raised as well
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
