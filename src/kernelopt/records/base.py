"""What all records share."""

import hashlib
import json

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable value that survives JSON, NaN and infinity included."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


def digest(*parts: object) -> str:
    """A short, stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
