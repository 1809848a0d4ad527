"""A parsed model, with its tensors and layers."""

import enum
from collections.abc import Iterator, Sequence

import treadle
from treadle.tensorrt._recipe import Recipe, port_dtype
from treadle.tensorrt._types import DTYPE_NAMES, DataType, Dims, Object, TensorFormat, data_type, dims_of


class LayerType(enum.Enum):
    """The value is the ops that stand for it, and those that are left are OTHER."""

    CONVOLUTION = "Conv"
    DECONVOLUTION = "ConvTranspose"
    MATRIX_MULTIPLY = "MatMul Gemm"
    ACTIVATION = "Relu LeakyRelu Sigmoid Tanh Elu Selu Softplus Softsign HardSigmoid Gelu Clip"
    POOLING = "MaxPool AveragePool"
    SOFTMAX = "Softmax LogSoftmax"
    NORMALIZATION = "LayerNorm GroupNorm InstanceNorm RmsNorm"
    ELEMENTWISE = "Add Sub Mul Div Pow Min Max And Or Xor Equal Less Greater"
    UNARY = "Exp Log Sqrt Reciprocal Abs Neg Sin Cos Erf Floor Ceil Round Sign Not"
    REDUCE = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd"
    SHUFFLE = "Reshape Transpose Squeeze Unsqueeze"
    CONCATENATION = "Concat"
    CONSTANT = "Const"
    IDENTITY = "Identity"
    SHAPE = "Shape"
    SLICE = "Slice"
    GATHER = "Gather GatherElements GatherND"
    CAST = "Cast"
    RESIZE = "Resize"
    SELECT = "Where"
    TOPK = "TopK ArgMax ArgMin"
    OTHER = ""


class ITensor(Object):
    def __init__(self, network: "INetworkDefinition", key: str, type_: treadle.Type) -> None:
        self._network, self._recipe, self._key, self._type = network, network._recipe, key, type_

    @property
    def name(self) -> str:
        return self._recipe.names.get(self._key, self._key)

    @name.setter
    def name(self, name: str) -> None:
        self._recipe.names[self._key] = name

    @property
    def dtype(self) -> DataType:
        return data_type(self._recipe.dtypes.get(self._key, port_dtype(self._type.dtype)))

    @dtype.setter
    def dtype(self, dtype: DataType) -> None:
        if dtype != self.dtype and (dtype == DataType.INT8 or dtype not in DTYPE_NAMES):
            raise treadle.Error(f"'{self.name}' cannot become {dtype.name}, which needs a scale; keep it a float")
        self._recipe.dtypes[self._key] = DTYPE_NAMES[dtype]

    @property
    def shape(self) -> Dims:
        return dims_of((self._network._model.inputs | self._network._model.outputs).get(self._key, self._type))

    @shape.setter
    def shape(self, shape: Sequence[int]) -> None:
        sizes = [int(size) if size >= 0 else f"{self._key}.{axis}" for axis, size in enumerate(shape)]
        self._network._reread(self._recipe.outputs, self._recipe.shapes | {self._key: sizes})

    @property
    def allowed_formats(self) -> int:
        return 1 << TensorFormat.LINEAR

    @allowed_formats.setter
    def allowed_formats(self, formats: int) -> None:
        if not formats & self.allowed_formats:
            raise treadle.Error("inputs and outputs are LINEAR; Network.transpose_port changes the order of the axes")

    @property
    def is_network_input(self) -> bool:
        return self._key in self._network._model.inputs

    @property
    def is_network_output(self) -> bool:
        return self._key in self._network._outputs()

    is_shape_tensor, is_execution_tensor = False, True


class ILayer(Object):
    """One source node. Asking for FLOAT keeps it in fp32, and any other type leaves it to the builder's flags."""

    def __init__(self, network: "INetworkDefinition", nodes: list[treadle.Node]) -> None:
        made = {output.name for node in nodes for output in node.outputs if output is not None}
        self._network, self._nodes = network, nodes
        self._precision: DataType | None = None
        self._inputs = [
            value for node in nodes for value in node.inputs if value is not None and value.name not in made
        ]
        self._outputs = [value for node in nodes for value in node.outputs if value is not None and value.name]

    @property
    def name(self) -> str:
        return self._nodes[0].name

    @property
    def type(self) -> LayerType:
        ops = {node.op for node in self._nodes}
        return next((kind for kind in LayerType if ops.intersection(kind.value.split())), LayerType.OTHER)

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def get_input(self, index: int) -> ITensor:
        return ITensor(self._network, self._inputs[index].name, self._inputs[index].type)

    def get_output(self, index: int) -> ITensor:
        return ITensor(self._network, self._outputs[index].name, self._outputs[index].type)

    @property
    def precision(self) -> DataType:
        return self._precision or DataType.FLOAT

    @precision.setter
    def precision(self, precision: DataType) -> None:
        self.reset_precision()
        self._precision = precision
        self.set_output_type(0, precision)

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def reset_precision(self) -> None:
        self._precision = None
        self._network._recipe.keep_fp32 = [name for name in self._network._recipe.keep_fp32 if name != self.name]

    def set_output_type(self, index: int, dtype: DataType) -> None:
        if dtype == DataType.FLOAT and self.name not in self._network._recipe.keep_fp32:
            self._network._recipe.keep_fp32.append(self.name)

    def get_output_type(self, index: int) -> DataType:
        return self.get_output(index).dtype


class INetworkDefinition(Object):
    name, has_implicit_batch_dimension = "", False

    def __init__(self) -> None:
        self._source: bytes | str = b""
        self._recipe, self._model = Recipe(), treadle.Network()
        self._layers: list[ILayer] = []

    def _parse(self, source: bytes | str) -> None:
        self._model, self._source = treadle.read(source), source
        nodes: dict[str, list[treadle.Node]] = {}
        for node in self._model.find():
            nodes.setdefault(node.name, []).append(node)
        self._layers = [ILayer(self, parts) for name, parts in nodes.items() if name]

    def _reread(self, outputs: list[str] | None, shapes: dict[str, list[int | str]]) -> None:
        self._model = treadle.read(self._source, outputs=outputs or (), shapes=shapes)
        self._recipe.outputs, self._recipe.shapes = outputs, shapes

    def _outputs(self) -> list[str]:
        return list(self._model.outputs) if self._recipe.outputs is None else self._recipe.outputs

    @property
    def num_inputs(self) -> int:
        return len(self._model.inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs())

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    def get_input(self, index: int) -> ITensor:
        return ITensor(self, *list(self._model.inputs.items())[index])

    def get_output(self, index: int) -> ITensor:
        name = self._outputs()[index]
        return ITensor(self, name, self._model.outputs[name])

    def get_layer(self, index: int) -> ILayer:
        return self._layers[index]

    __getitem__ = get_layer

    def __iter__(self) -> Iterator[ILayer]:
        return iter(self._layers)

    def mark_output(self, tensor: ITensor) -> None:
        if not tensor.is_network_output:
            self._reread([*self._outputs(), tensor._key], self._recipe.shapes)

    def unmark_output(self, tensor: ITensor) -> None:
        self._recipe.outputs = [name for name in self._outputs() if name != tensor._key]
