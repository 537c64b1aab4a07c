"""A client for language models on an OpenAI-compatible endpoint."""

from nbgate.llm.client import complete
from nbgate.llm.turn import (
    Cause,
    Endpoint,
    ModelError,
    Progress,
    Reasoning,
    Retrying,
    Text,
    ToolCall,
    Turn,
    Usage,
)

__all__ = [
    "Cause",
    "Endpoint",
    "ModelError",
    "Progress",
    "Reasoning",
    "Retrying",
    "Text",
    "ToolCall",
    "Turn",
    "Usage",
    "complete",
]
