"""Many small rows, sent as one value and read as a NumPy array.

A search reads thousands of rows, and making Python objects of them would cost more than finding
them does.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self, get_type_hints
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike, NDArray

from memhold.db.sql import ByShard, Connection, FastUuid, Params

# Columns, each with its SQL type and its format on the wire. A UUID is read as two halves.
Ids = Annotated[NDArray[np.uint64], "uuid", "2u8"]
Integers = Annotated[NDArray[np.int32], "int4", ">i4"]
Longs = Annotated[NDArray[np.int64], "int8", ">i8"]
Reals = Annotated[NDArray[np.float32], "float4", ">f4"]
# UUIDs folded to one number, for sorting and joining within a search.
Keys = NDArray[np.uint64]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]


class _Column:
    """Made when it is first used, and in this machine's byte order, which NumPy is faster at."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, rows: "Columns", _: type) -> NDArray[Any]:
        sent = rows._records[self._name]
        column = vars(rows)[self._name] = sent.astype(sent.dtype.newbyteorder("="))
        return column


class Columns:
    """Rows, with an array for each column. No value may be null.

    A subclass declares the columns, and is made from the value of its SQL `aggregate`.
    """

    aggregate: ClassVar[str]
    _dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True).items()
        columns = [(name, *h.__metadata__) for name, h in hints if hasattr(h, "__metadata__")]
        cls._dtype = np.dtype([(name, wire) for name, _, wire in columns])
        for name, *_ in columns:
            setattr(cls, name, _Column(name))
        row = " || ".join(
            f"uuid_send({name})" if kind == "uuid" else f"{kind}send({name}::{kind})"
            for name, kind, _ in columns
        )
        cls.aggregate = f"string_agg({row}, '')"

    def __init__(self, packed: bytes | None = None) -> None:
        self.packed = packed or b""
        self._records = np.frombuffer(self.packed, self._dtype)

    @classmethod
    def of(cls, source: "Columns", **more: ArrayLike) -> Self:
        """From the like-named columns of other rows."""
        records = np.empty(len(source), cls._dtype)
        for name in cls._dtype.names or ():
            records[name] = more[name] if name in more else source._records[name]
        return cls(records.tobytes())

    @classmethod
    async def fetch(cls, conn: Connection, text: str, *values: Any) -> Self:
        """For a statement that selects `aggregate`. Any order holds only within a shard."""
        return cls.joined([cls(part) for (part,) in await ByShard(conn).fetch(text, *values)])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(b"".join(part.packed for part in parts))

    def __len__(self) -> int:
        return len(self._records)

    def __add__(self, other: Self) -> Self:
        return self.joined([self, other])

    def take(self, indexes: Indexes) -> Self:
        return type(self)(self._records.take(indexes).tobytes())

    def where(self, mask: Mask) -> Self:
        return self.take(mask.nonzero()[0])


class Rows(Columns):
    """Rows about sections."""

    section_id: Ids
    document_id: Ids

    @cached_property
    def sections(self) -> Keys:
        return keys(self.section_id)

    @cached_property
    def documents(self) -> Keys:
        return keys(self.document_id)


def keys(ids: Ids) -> Keys:
    return ids[:, 0] ^ ids[:, 1]


def ids_from(sent: bytes | None) -> Ids:
    """From values of `uuid_send`, joined."""
    return np.frombuffer(sent or b"", np.uint64).reshape(-1, 2)


def half_vectors(sent: bytes | None, dimension: int) -> NDArray[np.float32]:
    """A row for each of the joined values of `halfvec_send`, less its header."""
    halves = np.frombuffer(sent or b"", ">f2")
    return halves.reshape(-1, dimension + 2)[:, 2:].astype(np.float32)


def uuid_array(bind: Params, ids: Ids) -> str:
    """Binds the ids as one text, since the driver is slow to encode an array item by item."""
    text = "{" + ids.tobytes().hex(",", 16) + "}"
    return f"(SELECT {bind(text, 'text')}::uuid[])::uuid[]"


def to_uuids(ids: Ids) -> list[UUID]:
    joined = ids.tobytes()
    return [FastUuid(joined[at : at + 16]) for at in range(0, len(joined), 16)]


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
