"""A static ONNX graph that is easy to query and edit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from irsr.runtime.arrays import Tensor
from irsr.runtime.backends.onnx import OnnxBackend

Node = onnx.NodeProto


class Graph:
    """Call `refresh` after each edit: the look-ups describe the graph as it was then."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.replace(model)

    def replace(self, model: onnx.ModelProto) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        graph = self.model.graph
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                value = numpy_helper.to_array(node.attribute[0].t)
                graph.initializer.append(numpy_helper.from_array(value, node.output[0]))
                del node.output[:]  # now unused, so `refresh` drops it
        self.refresh()

    def refresh(self) -> None:
        """Drop whatever no output depends on, and work out the look-ups again."""
        graph = self.model.graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        nodes, needed = self._ancestry(self.outputs)
        _set(graph.node, nodes)
        _set(graph.initializer, [tensor for tensor in graph.initializer if tensor.name in needed])
        _set(graph.input, [tensor for tensor in graph.input if tensor.name not in self._constants])
        del graph.value_info[:]
        for output in graph.output:
            output.type.tensor_type.ClearField("shape")
        self.model = onnx.shape_inference.infer_shapes(self.model, data_prop=True)

        graph = self.model.graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._described = {t.name: t for t in (*graph.input, *graph.value_info, *graph.output)}
        self._producers = {name: node for node in graph.node for name in node.output}
        self._users: dict[str, list[Node]] = {}
        for node in graph.node:
            for name in node.input:
                self._users.setdefault(name, []).append(node)

    @property
    def inputs(self) -> list[str]:
        return [tensor.name for tensor in self.model.graph.input]

    @property
    def outputs(self) -> list[str]:
        return [tensor.name for tensor in self.model.graph.output]

    def nodes(self, *op_types: str) -> list[Node]:
        return [node for node in self.model.graph.node if not op_types or node.op_type in op_types]

    def producer(self, name: str, *op_types: str) -> Node | None:
        node = self._producers.get(name)
        return node if node and (not op_types or node.op_type in op_types) else None

    def users(self, name: str) -> list[Node]:
        return self._users.get(name, [])

    def used_once(self, name: str) -> bool:
        return len(self.users(name)) + self.outputs.count(name) == 1

    def only_user(self, name: str, *op_types: str) -> Node | None:
        users = self.users(name) if self.used_once(name) else []
        return next((user for user in users if user.op_type in op_types), None)

    def constant(self, name: str) -> Tensor | None:
        return numpy_helper.to_array(self._constants[name]) if name in self._constants else None

    def variables(self, node: Node) -> list[str]:
        """The inputs of a node that are not constants."""
        return [name for name in node.input if name and name not in self._constants]

    def shape(self, name: str) -> tuple[int, ...]:
        """Empty if the rank is unknown. An unknown length is 0."""
        if name in self._constants:
            return tuple(self._constants[name].dims)
        if name not in self._described:
            return ()
        dims = self._described[name].type.tensor_type.shape.dim
        return tuple(max(dim.dim_value, 0) for dim in dims)  # some exporters write -1

    def is_float(self, name: str) -> bool:
        described = self._described.get(name)
        return (
            described is not None and described.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        )

    def add_constant(self, value: Tensor, hint: str) -> str:
        """Equal values are stored once, so that weights that were shared stay shared."""
        tensor = numpy_helper.from_array(value)
        for name, known in self._constants.items():
            same_kind = known.dims == tensor.dims and known.data_type == tensor.data_type
            if same_kind and numpy_helper.to_array(known).tobytes() == value.tobytes():
                return name
        tensor.name = self.new_name(hint)
        self.model.graph.initializer.append(tensor)
        self._constants[tensor.name] = tensor
        return str(tensor.name)

    def new_name(self, hint: str) -> str:
        while hint in self._constants or hint in self._producers or hint in self._described:
            hint += "_"
        return hint

    def set_outputs(self, names: list[str]) -> None:
        _set(self.model.graph.output, [_float_tensor(name) for name in names])
        self.refresh()

    def substitute(self, old: Node, new: list[Node]) -> None:
        """Put the `new` nodes in the place of `old`."""
        nodes = self.nodes()
        index = [node.output[0] for node in nodes].index(old.output[0])
        _set(self.model.graph.node, [*nodes[:index], *new, *nodes[index + 1 :]])

    def ancestors(self, names: list[str]) -> list[Node]:
        return self._ancestry(names)[0]

    def needs(self, names: list[str], known: Iterable[str]) -> set[str]:
        """The tensors on the way from those `known` to `names`."""
        return self._ancestry(names, known)[1]

    def evaluate(self, names: list[str], given: dict[str, Tensor]) -> list[Tensor]:
        """Run just the part of the graph that leads from the `given` tensors to `names`."""
        nodes, needed = self._ancestry(names, known=given)
        given = {name: value for name, value in given.items() if name in needed}
        part = helper.make_graph(
            nodes,
            "part",
            [_float_tensor(name, value.shape) for name, value in given.items()],
            [_float_tensor(name) for name in names],
            [tensor for name, tensor in self._constants.items() if name in needed],
        )
        model = helper.make_model(
            part, opset_imports=self.model.opset_import, ir_version=self.model.ir_version
        )
        return OnnxBackend(model.SerializeToString()).run(list(given.values()))

    def on_zeros(self, names: list[str]) -> list[Tensor]:
        """Run the graph on inputs of zeros, to learn shapes that inference cannot."""
        zeros = {name: np.zeros(self.shape(name), np.float32) for name in self.inputs}
        return self.evaluate(names, zeros)

    def serialised(self) -> bytes:
        return bytes(self.model.SerializeToString())

    def _ancestry(self, names: list[str], known: Iterable[str] = ()) -> tuple[list[Node], set[str]]:
        nodes, needed, known = [], set(names), set(known)
        for node in reversed(self.model.graph.node):
            if needed.intersection(node.output) - known - {""}:
                nodes.append(node)
                needed.update(node.input)
        return nodes[::-1], needed


def attribute(node: Node, name: str, default: Any = None) -> Any:
    for each in node.attribute:
        if each.name == name:
            value = helper.get_attribute_value(each)
            return value.decode() if isinstance(value, bytes) else value
    return default


def rewired(node: Node, inputs: list[str], output: str) -> Node:
    """Copy a node, to read and write other tensors."""
    copy = Node()
    copy.CopyFrom(node)
    copy.input[:], copy.output[:] = inputs, [output]
    return copy


def label(node: Node) -> str:
    return str(node.name or node.output[0])


def _float_tensor(name: str, shape: Iterable[int] | None = None) -> onnx.ValueInfoProto:
    dims = None if shape is None else list(shape)
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, dims)


def _set(repeated: Any, items: list[Any]) -> None:
    del repeated[:]
    repeated.extend(items)
