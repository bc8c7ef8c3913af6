"""A base class for handlers behind the OpenAI routes. TorchServe has no such package."""

from ts.openai.handler import OpenAIHandler
from ts.openai.request import Refusal, Request

__all__ = ["OpenAIHandler", "Refusal", "Request"]
