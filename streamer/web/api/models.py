"""The body of the API's refusals. Each other shape is beside the code that fills it in."""

from pydantic import BaseModel


class Problem(BaseModel):
    error: str
