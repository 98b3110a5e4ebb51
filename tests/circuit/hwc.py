"""An independent writer and evaluator of .hwc files, which follow the format's description step by step."""

import struct
from dataclasses import dataclass, field

import numpy as np

F32 = np.float32
NO_TAG = 0xFFFFFFFF


@dataclass
class Layer:
    out: int
    rows: list  # of (bias, [(position, weight)])
    gates: list = field(default_factory=list)
    booleans: list = field(default_factory=list)
    computes: list = field(default_factory=list)  # of (slot, positions)
    gathers: list = field(default_factory=list)  # of (row, slot, masked, positions)
    indexes: list = field(default_factory=list)  # of (row, index_row, flags, positions)
    offsets: list | None = None  # in place of the true ones


@dataclass
class Circuit:
    sources: list  # of (least, most[, step[, tag, variant]])
    layers: list = field(default_factory=list)
    roots: list = field(default_factory=list)
    slots: int = 0
    value_sets: list = field(default_factory=list)  # of (cell, values)
    description: bytes = b"a t\xc3\xa9st"
    value_count: int | None = None  # in place of the true one

    def size(self):
        return len(self.sources) + sum(layer.out for layer in self.layers)

    def affine(self, bias, *terms):
        self.layers.append(Layer(1, [(bias, list(terms))]))
        return self.size() - 1

    def reglu(self, value, gate):
        self.layers.append(Layer(1, [(value[0], list(value[1:])), (gate[0], list(gate[1:]))], gates=[0]))
        return self.size() - 1

    def relu(self, *gate):
        return self.reglu([1], gate)


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def floats(values):
    return np.array(values, "<f4").tobytes()


def encode_layer(layer):
    terms = [term for _, row in layer.rows for term in row]
    lists = layer.computes, layer.gathers, layer.indexes
    data = words(layer.out, len(layer.rows), len(terms), len(layer.gates), len(layer.booleans), *map(len, lists))
    data += floats([bias for bias, _ in layer.rows])
    data += words(*(layer.offsets or np.cumsum([0] + [len(row) for _, row in layer.rows])))
    data += words(*(position for position, _ in terms)) + floats([weight for _, weight in terms])
    data += words(*layer.gates, *layer.booleans)
    return data + b"".join(words(*entry[:-1], len(entry[-1]), *entry[-1]) for entries in lists for entry in entries)


def encode(circuit, version=3, trailing=b""):
    data = b"HWCIRC\0\0" + words(version, len(circuit.description)) + circuit.description
    counts = circuit.value_count or circuit.size(), circuit.slots, len(circuit.roots), len(circuit.layers)
    data += words(len(circuit.sources), *counts) + (words(len(circuit.value_sets)) if version >= 3 else b"")
    for source in circuit.sources:
        data += struct.pack("<dddII", *source, *(0, NO_TAG, 0)[len(source) - 2 :])[: 8 + 8 * version]
    data += b"".join(words(cell, len(values)) + floats(values) for cell, values in circuit.value_sets)
    data += words(*circuit.roots) + b"".join(map(encode_layer, circuit.layers)) + trailing
    checksum = 0x811C9DC5
    for byte in data:
        checksum = (checksum ^ byte) * 0x01000193 & 0xFFFFFFFF
    return data + words(checksum)


def evaluate(circuit, records):
    values = list(np.asarray(records, F32).T)
    every = np.arange(len(records))
    zero = np.zeros(len(records), F32)
    slots = [(zero, zero)] * circuit.slots

    def form(bias, terms):
        total = np.full_like(zero, bias)
        for position, weight in terms:
            total = total + F32(weight) * values[position]
        return total

    def read(table, entry):
        return np.stack([values[position] for position in table])[np.clip(entry, 0, len(table) - 1).astype(int), every]

    for layer in circuit.layers:
        rows = [form(*row) for row in layer.rows]
        for slot, bits in layer.computes:
            slots[slot] = form(0, [(bit, j) for j, bit in enumerate(bits)]), form(0, [(bit, 1) for bit in bits])
        for row, slot, masked, table in layer.gathers:
            chosen = read(table, np.trunc(slots[slot][0]))
            rows[row] = rows[row] + (slots[slot][1] * chosen if masked else chosen)
        for row, index_row, flags, table in layer.indexes:
            entry = np.floor(rows[index_row])
            is_zero = (entry < 0) & bool(flags & 1) | (entry >= len(table)) & bool(flags & 2)
            rows[row] = np.where(is_zero, zero, read(table, entry))
        for j, row in enumerate(layer.gates):
            rows[row] = rows[row] * np.where(rows[layer.out + j] > 0, rows[layer.out + j], zero)
        for row in layer.booleans:
            rows[row] = rows[row] + F32(8388609) - F32(8388609)
        values += rows[: layer.out]
    return np.stack([values[root] for root in circuit.roots], axis=1)
