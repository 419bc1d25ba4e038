"""The host's profile of a user: a pydantic model, each of whose fields is a keyed record."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from langmem_ext.errors import InputError
from langmem_ext.records import Entry

_FORMATS = ("date", "email", "uuid")
"""Those that JSON Schema checks much as pydantic does."""


class Profile:
    """A record's key is the field's name. Its text is the value, as JSON unless it is a string."""

    def __init__(self, model: object) -> None:
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise InputError(f"profile must be a pydantic model's class, not {model!r:.60}.")
        self._model, self.fields = model, model.model_fields
        if required := [name for name, field in self.fields.items() if field.is_required()]:
            raise InputError(f"Give the profile's fields defaults: {', '.join(required)}.")

    def key(self, proposed: str | None) -> str | None:
        """A model may change a name's case, or put "profile." or "user." before it."""
        bare = (proposed or "").lower().removeprefix("profile.").removeprefix("user.")
        return next((name for name in self.fields if name.lower() == bare), proposed)

    def schemas(self) -> dict[str, dict[str, Any]]:
        """Each field's JSON Schema. That of a type which has none is empty."""
        schemas: dict[str, dict[str, Any]] = {name: {} for name in self.fields}
        for name, field in self.fields.items():
            with suppress(PydanticUserError):
                schemas[name] = TypeAdapter(field.rebuild_annotation()).json_schema()
            schemas[name] |= {"description": field.description} if field.description else {}
        return schemas

    def describe(self) -> str:
        """Each field's schema, for a model to read."""
        return json.dumps(self.schemas(), ensure_ascii=False, separators=(",", ":"))

    def check(self, entry: Entry) -> None:
        if entry.key in self.fields and entry.verdict != "ends" and not self._with({}, entry):
            raise InputError(f"That is not a valid value for the profile's {entry.key}.")

    def of(self, held: Iterable[Entry], now: datetime) -> BaseModel:
        """A value that the model has come to refuse since it was stored is left at its default."""
        values: dict[str, Any] = {}
        for entry in held:
            if entry.valid_from <= now:
                values = self._with(values, entry) or values
        return self._model.model_validate(values)

    def _with(self, values: dict[str, Any], entry: Entry) -> dict[str, Any] | None:
        alias = self.fields[entry.key or ""].validation_alias
        for reading in _readings(entry.text):
            with suppress(ValidationError):
                more = {**values, alias if isinstance(alias, str) else entry.key or "": reading}
                self._model.model_validate(more)
                return more
        return None


def check_by_schema(schemas: Mapping[str, Any], entry: Entry) -> None:
    """Refuse a value that its field's JSON Schema rules out, where the model is not at hand."""
    if entry.key is None or entry.key not in schemas or entry.verdict == "ends":
        return
    import jsonschema

    formats = jsonschema.FormatChecker(_FORMATS)
    validator = jsonschema.Draft202012Validator(schemas[entry.key], format_checker=formats)
    with suppress(re.error):  # Pydantic knows patterns that Python does not.
        errors = [
            jsonschema.exceptions.best_match(validator.iter_errors(each))
            for each in _readings(entry.text)
        ]
        if all(errors):
            reason = errors[-1].message[:200]
            raise InputError(f"That is not a valid value for the profile's {entry.key}: {reason}.")


def _readings(text: str) -> Iterator[object]:
    yield text
    with suppress(ValueError, RecursionError):
        yield json.loads(text)
