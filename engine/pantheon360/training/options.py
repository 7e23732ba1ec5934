"""Options as pydantic models that fail as the other option groups do."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from pantheon360.errors import UserError


class Options(BaseModel):
    """Each field is the command line's option of the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            option = str(first["loc"][0]).replace("_", "-")
            raise UserError(f"--{option} is {first['input']}: {first['msg'].replace('Input', 'it', 1)}.") from None
