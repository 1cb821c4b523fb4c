"""Many small rows, sent as one value and read as a NumPy array.

A search reads thousands of rows, and making Python objects of them would cost more than finding
them does.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, ClassVar, Self, get_type_hints
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from memhold.db.sql import Params

# Columns, each with its SQL type and its format on the wire. A UUID is read as two halves.
Ids = Annotated[NDArray[np.uint64], "uuid", "2u8"]
Integers = Annotated[NDArray[np.int32], "int4", ">i4"]
Reals = Annotated[NDArray[np.float32], "float4", ">f4"]
# UUIDs folded to one number, for sorting and joining within a search.
Keys = NDArray[np.uint64]
Indexes = NDArray[np.intp]
Floats = NDArray[np.float64]


class Rows:
    """Rows about sections, with an array for each column. No value may be null.

    A subclass declares more columns, and is made from the value of its SQL `aggregate`.
    """

    aggregate: ClassVar[str]
    _dtype: ClassVar[np.dtype[np.void]]

    section_id: Ids
    document_id: Ids

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True).items()
        columns = [(name, *h.__metadata__) for name, h in hints if hasattr(h, "__metadata__")]
        cls._dtype = np.dtype([(name, wire) for name, _, wire in columns])
        sent = (
            f"uuid_send({name})" if kind == "uuid" else f"{kind}send({name}::{kind})"
            for name, kind, _ in columns
        )
        cls.aggregate = f"string_agg({' || '.join(sent)}, '')"

    def __init__(self, packed: bytes | None = None) -> None:
        self.packed = packed or b""
        self._records = np.frombuffer(self.packed, self._dtype)
        for name in self._dtype.names or ():
            setattr(self, name, self._records[name])

    def __len__(self) -> int:
        return len(self._records)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.packed + other.packed)

    def take(self, indexes: Indexes) -> Self:
        return type(self)(self._records.take(indexes).tobytes())

    @cached_property
    def sections(self) -> Keys:
        return self.section_id[:, 0] ^ self.section_id[:, 1]

    @cached_property
    def documents(self) -> Keys:
        return self.document_id[:, 0] ^ self.document_id[:, 1]


def half_vectors(sent: Sequence[bytes | None], dimension: int) -> NDArray[np.float32]:
    """A row for each value of `halfvec_send`, less its header. A null gives zeros."""
    width = dimension + 2
    halves = np.frombuffer(b"".join(each or bytes(2 * width) for each in sent), ">f2")
    return halves.reshape(-1, width)[:, 2:].astype(np.float32)


def uuid_array(bind: Params, ids: Ids) -> str:
    """Binds the ids as one text, since the driver is slow to encode an array item by item."""
    text = "{" + ids.tobytes().hex(",", 16) + "}"
    return f"(SELECT {bind(text, 'text')}::uuid[])::uuid[]"


def to_uuids(ids: Ids) -> list[UUID]:
    return list(map(UUID, ids.tobytes().hex(" ", 16).split()))


def grouped(values: Keys) -> tuple[Indexes, Indexes]:
    """Where to find one of each distinct value, lowest first, and each value's group number."""
    order = values.argsort()
    ordered = values[order]
    is_new = np.empty(len(values), bool)
    is_new[:1], is_new[1:] = True, ordered[1:] != ordered[:-1]
    group = np.empty(len(values), np.intp)
    group[order] = is_new.cumsum() - 1
    return order[is_new], group


def top(values: Keys, scores: Floats, limit: int) -> tuple[Indexes, Floats]:
    """Where to find the values whose scores have the highest sums, best first, and those sums."""
    one_of_each, group = grouped(values)
    sums = np.bincount(group, scores).astype(float)
    order = (-sums).argsort()[:limit]
    return one_of_each[order], sums[order]


def locate(wanted: Keys, among: Keys) -> tuple[Indexes, NDArray[np.bool_]]:
    """Where each wanted value is in `among`, which is not empty, and whether it is there at all."""
    order = among.argsort()
    at = order.take(among[order].searchsorted(wanted), mode="clip")
    return at, among[at] == wanted
