"""Explicit schemas for dataclasses that are written to files or hashed."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any


class RecordSchema[T]:
    """The stored keys of a dataclass, which must not follow changes to its Python definition.

    Args:
        record_type: The dataclass.
        keys: The fields that every record has, in stored order.
        optional_keys: Fields added since the format was released. A record omits one that has its default value,
            so that existing records stay readable and keep their hashes.

    Raises:
        TypeError: If a field of `record_type` was added, removed or renamed without updating the schema.

    Example:
        >>> from dataclasses import make_dataclass
        >>> Point = make_dataclass("Point", ["x", ("y", int, 0)])
        >>> schema = RecordSchema(Point, keys=("x",), optional_keys=("y",))
        >>> schema.to_record(Point(1)), schema.to_record(Point(1, 2)), schema.from_record({"x": 1})
        ({'x': 1}, {'x': 1, 'y': 2}, Point(x=1, y=0))
    """

    def __init__(self, record_type: type[T], *, keys: tuple[str, ...], optional_keys: tuple[str, ...] = ()) -> None:
        defaults = {field.name: field.default for field in fields(record_type)}  # type: ignore[arg-type]
        mismatched = defaults.keys() ^ {*keys, *optional_keys}
        if mismatched:
            raise TypeError(f"the schema and the fields of {record_type.__name__} differ in {sorted(mismatched)}")
        self.all_keys = keys + optional_keys
        self._record_type = record_type
        self._keys = keys
        self._optional_defaults = {key: defaults[key] for key in optional_keys}

    def to_record(self, value: T) -> dict[str, Any]:
        """Return the stored fields of `value`."""
        record = {key: getattr(value, key) for key in self._keys}
        for key, default in self._optional_defaults.items():
            field_value = getattr(value, key)
            is_default = field_value is None if default is None else field_value == default
            if not is_default:
                record[key] = field_value
        return record

    def from_record(self, record: Mapping[str, Any]) -> T:
        """Build the dataclass from `record`, ignoring other keys. A missing required key raises `KeyError`."""
        arguments = {key: record[key] for key in self._keys}
        arguments |= {key: record[key] for key in self._optional_defaults if key in record}
        return self._record_type(**arguments)
