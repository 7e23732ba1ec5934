"""Checking the values that a Python caller gives, as the command line's parser does for its own."""

from dataclasses import fields
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from pantheon360.errors import UserError


def checked(name: str, value: Any, kind: Any) -> Any:
    """`value` as the type `kind`, so that a `str` serves as a path."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as invalid:
        cause = invalid.errors()[0]["msg"].replace("Input", "it", 1)
        raise UserError(f"--{name.replace('_', '-')} is {value!r}; {cause}.") from None


def check_fields(options: Any) -> None:
    """Give each field of the frozen dataclass `options` its declared type, or raise a `UserError` that names it."""
    kinds = get_type_hints(type(options))
    for field in fields(options):
        if (value := getattr(options, field.name)) is not field.default:
            object.__setattr__(options, field.name, checked(field.name, value, kinds[field.name]))
