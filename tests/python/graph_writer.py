"""Writes small GraphDefs without TensorFlow, broken ones too."""

import struct

import numpy as np

DTYPES = {"float32": 1, "int32": 3, "str": 7, "int64": 9, "bool": 10}


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag, value):
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    if isinstance(value, float):
        return varint(tag << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(tag << 3 | 2) + varint(len(data)) + data


def shape(sizes):
    return field(3, 1) if sizes is None else b"".join(field(2, field(1, size)) for size in sizes)


def attribute(value):
    """Bytes are an AttrValue already."""
    if isinstance(value, list):
        return field(1, b"".join(field(3, item) for item in value))
    return value if isinstance(value, bytes) else field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


def function_name(name):
    return field(10, field(1, name))


def node(name, op, *inputs, **attributes):
    pairs = (field(5, field(1, key) + field(2, attribute(value))) for key, value in attributes.items())
    return field(1, name) + field(2, op) + b"".join(field(3, text) for text in inputs) + b"".join(pairs)


def placeholder(name, sizes=(-1,), dtype="float32"):
    return node(name, "Placeholder", dtype=field(6, DTYPES[dtype]), shape=field(7, shape(sizes)))


def constant(name, value, dtype="float32", sizes=None):
    """`sizes` overrides the value's own shape."""
    array = np.asarray(value, dtype)
    tensor = field(1, DTYPES[dtype]) + field(2, shape(sizes or array.shape)) + field(4, array.tobytes())
    return node(name, "Const", value=field(8, tensor))


def repeated_constant(name, values, sizes):
    """A float32 Const that lists its first elements, the last of which repeats."""
    tensor = field(1, 1) + field(2, shape(sizes)) + b"".join(field(5, value) for value in values)
    return node(name, "Const", value=field(8, tensor))


def function(name, argument, result, *nodes):
    signature = field(1, name) + field(2, field(1, argument)) + field(3, field(1, "y"))
    return field(1, signature) + b"".join(field(3, n) for n in nodes) + field(4, field(1, "y") + field(2, result))


def graph(*nodes, functions=()):
    return b"".join(field(1, n) for n in nodes) + field(2, b"".join(field(1, f) for f in functions))
