"""What a command prints on stdout."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel


def emit(arguments: argparse.Namespace, data: BaseModel | Mapping[str, Any], text: str) -> None:
    if not arguments.json:
        print(text)
    elif isinstance(data, BaseModel):
        print(data.model_dump_json(indent=1))
    else:
        print(json.dumps(data, indent=1))
