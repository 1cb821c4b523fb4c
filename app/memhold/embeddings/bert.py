"""Builds an int8 ONNX graph from a BERT's safetensors, so that such models need no torch.

The graph reads one unpadded text. It gives a vector for each token or, if the model has a
classifier, that classifier's logits. Run as `python -m memhold.embeddings.bert FOLDER GRAPH`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from memhold.embeddings.base import Vectors

_FUSED = "com.microsoft"  # onnxruntime's own operators
_INPUTS = ("input_ids", "token_type_ids")


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, weights: dict[str, Any], config: dict[str, Any]) -> None:
        self._weights = {name.removeprefix("bert."): array for name, array in weights.items()}
        self._config = config
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def bert(self) -> str:
        hidden = self._embeddings()
        *earlier, last = (f"encoder.layer.{n}" for n in range(self._config["num_hidden_layers"]))
        for name in earlier:
            hidden = self._layer(hidden, name)
        if "classifier.weight" not in self._weights:
            return self._layer(hidden, last)
        first = self._layer(hidden, last, only_first=True)  # the classifier reads no other token
        first_token = self._node("Gather", first, self._constant(np.int64(0)), axis=1)
        pooled = self._node("Tanh", self._exact_dense(first_token, "pooler.dense"))
        return self._exact_dense(pooled, "classifier")

    def _embeddings(self) -> str:
        # The vocabulary is most of a small model, so it is int8 too, with a scale for each word.
        table, scales = _quantized(self._weight("embeddings.word_embeddings"), levels=127)
        rows = self._node("Gather", self._constant(table), "input_ids")
        row_scales = self._node("Gather", self._constant(scales[:, None]), "input_ids")
        words = self._node("Mul", self._node("Cast", rows, to=TensorProto.FLOAT), row_scales)
        type_table = self._constant(self._weight("embeddings.token_type_embeddings"))
        typed = self._node("Add", words, self._node("Gather", type_table, "token_type_ids"))
        positions = self._node(
            "Slice",
            self._constant(self._weight("embeddings.position_embeddings")),
            self._constant(np.zeros(1, np.int64)),
            self._node("Shape", "input_ids", start=1),
        )
        return self._add_and_norm(typed, positions, "embeddings")

    def _layer(self, hidden: str, name: str, *, only_first: bool = False) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        joined = self._dense(hidden, *parts)
        self.nodes.append(helper.make_node("Split", [joined], parts, axis=2, num_outputs=3))
        if only_first:
            first = self._constant(np.zeros(1, np.int64))
            hidden, parts[0] = (self._node("Gather", x, first, axis=1) for x in (hidden, parts[0]))
        heads = self._config["num_attention_heads"]
        attended = self._node("MultiHeadAttention", *parts, domain=_FUSED, num_heads=heads)
        attended = self._dense(attended, f"{name}.attention.output.dense")
        hidden = self._add_and_norm(attended, hidden, f"{name}.attention.output")
        wide = self._node("Gelu", self._dense(hidden, f"{name}.intermediate.dense"), domain=_FUSED)
        return self._add_and_norm(
            self._dense(wide, f"{name}.output.dense"), hidden, f"{name}.output"
        )

    def _dense(self, source: str, *names: str) -> str:
        """The named layers side by side, as one multiplication."""
        # Seven bits: with eight, sums of products overflow on processors that lack VNNI.
        matrix, scales = _quantized(np.concatenate([self._weight(n) for n in names]), levels=64)
        bias = np.concatenate([self._weight(name, "bias") for name in names])
        inputs = self._constant(matrix.T), self._constant(scales), "", self._constant(bias)
        return self._node("DynamicQuantizeMatMul", source, *inputs, domain=_FUSED)

    def _exact_dense(self, source: str, name: str) -> str:
        return self._node("Gemm", source, *self._weight_and_bias(name), transB=1)

    def _add_and_norm(self, left: str, right: str, name: str) -> str:
        return self._node(
            "LayerNormalization",
            self._node("Add", left, right),
            *self._weight_and_bias(f"{name}.LayerNorm"),
            epsilon=self._config.get("layer_norm_eps", 1e-12),
        )

    def _weight_and_bias(self, name: str) -> tuple[str, str]:
        return self._constant(self._weight(name)), self._constant(self._weight(name, "bias"))

    def _weight(self, name: str, part: str = "weight") -> Vectors:
        return np.asarray(self._weights[f"{name}.{part}"], np.float32)

    def _constant(self, value: ArrayLike) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name


def _quantized(matrix: Vectors, *, levels: int) -> tuple[np.ndarray[Any, Any], Vectors]:
    """Rows of whole numbers within ±`levels`, and the factor that restores each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / levels
    steps = matrix / scales[:, None]
    return steps.round(out=steps).astype(np.int8), scales


def build(folder: Path) -> onnx.ModelProto:
    config = json.loads((folder / "config.json").read_bytes())
    design = (
        config.get("model_type"),
        config.get("hidden_act"),
        config.get("position_embedding_type", "absolute"),
    )
    if design != ("bert", "gelu", "absolute"):
        raise SystemExit("only a plain BERT is converted; export this one to onnx/model.onnx")
    graph = _Graph(load_file(folder / "model.safetensors"), config)
    output = helper.make_tensor_value_info(graph.bert(), TensorProto.FLOAT, None)
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "n"]) for name in _INPUTS]
    return helper.make_model(
        helper.make_graph(graph.nodes, "bert", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_FUSED, 1)],
        ir_version=9,
    )


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(build(Path(sys.argv[1])).SerializeToString())
