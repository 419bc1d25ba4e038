"""The transformer as an ONNX graph that holds none of its weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from langmem_ext.reader.network import HEADS, LAYERS, MIDDLE_LAYER, WIDTH

_SHAPES = {"attend": (1, 3), "mix": (1, 1), "expand": (1, 4), "reduce": (4, 1)}


def build() -> bytes:
    nodes = []
    weights = [numpy_helper.from_array(np.ones(WIDTH, np.float32), "ones")]

    def supplied(name: str, *shape: int, kind: int = TensorProto.FLOAT) -> str:
        tensor = TensorProto(name=name, data_type=kind, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="supplied")
        weights.append(tensor)
        return name

    def node(operator: str, *inputs: str, outputs: int = 1, **settings: object) -> list[str]:
        names = [f"{len(nodes)}.{number}" for number in range(outputs)]
        nodes.append(helper.make_node(operator, inputs, names, **settings))
        return names

    def fused(operator: str, *inputs: str, **settings: object) -> str:
        return node(operator, *inputs, domain="com.microsoft", **settings)[0]

    def linear(name: str, given: str) -> str:
        rows, columns = (WIDTH * n for n in _SHAPES[name.rpartition(".")[2]])
        weight = supplied(f"{name}.weight", rows, columns, kind=TensorProto.INT8)
        scale, bias = (supplied(f"{name}.{part}", columns) for part in ("scale", "bias"))
        return fused("DynamicQuantizeMatMul", given, weight, scale, "", bias)

    def norm(name: str, given: str) -> str:
        parts = (supplied(f"{name}.{part}", WIDTH) for part in ("weight", "bias"))
        return node("LayerNormalization", given, *parts, epsilon=1e-12)[0]

    states, kept = norm("input_norm", "embedded"), []
    for layer in range(LAYERS):
        name = f"layers.{layer}"
        split = node("Split", linear(f"{name}.attend", states), outputs=3, axis=2)
        mixed = linear(f"{name}.mix", fused("MultiHeadAttention", *split, num_heads=HEADS))
        states = norm(f"{name}.mix_norm", *node("Add", states, mixed))
        reduced = linear(f"{name}.reduce", fused("Gelu", linear(f"{name}.expand", states)))
        states = norm(f"{name}.reduce_norm", *node("Add", states, reduced))
        if layer in (MIDDLE_LAYER, LAYERS - 1):
            kept += node("LayerNormalization", states, "ones")
    (result,) = node("Concat", *kept, axis=2)

    given, made = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "tokens", width])]
        for name, width in (("embedded", WIDTH), (result, 2 * WIDTH))
    )
    model = onnx.helper.make_model(
        helper.make_graph(nodes, "reader", given, made, weights),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
    )
    return model.SerializeToString()
