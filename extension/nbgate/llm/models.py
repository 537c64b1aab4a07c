"""Build pydantic-ai's model for a route. Each provider's SDK is imported only when it is used.

The SDKs get a placeholder for the key, or they would take one from the environment. The real key
is added by `EndpointClient`.
"""

from inspect import signature
from typing import Any

from pydantic_ai.models import Model

from nbgate.core.providers import Provider
from nbgate.llm.route import Api, ApiRoute
from nbgate.llm.wire import EndpointClient

_PLACEHOLDER = "unset"


def model_for(route: ApiRoute, name: str, wire: EndpointClient) -> Model:
    if route.api is Api.ANTHROPIC:
        return _anthropic(route, name, wire)
    if route.api is Api.GEMINI:
        return _gemini(route, name, wire)
    return _openai(route, name, wire)


def _anthropic(route: ApiRoute, name: str, wire: EndpointClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
    from pydantic_ai.providers.anthropic import AnthropicProvider

    # Later versions of the SDK trace each request, wherever the process has set up tracing.
    quiet: Any = {"open_telemetry": False}
    if not quiet.keys() <= signature(AsyncAnthropic).parameters.keys():
        quiet = {}
    client = AsyncAnthropic(
        base_url=route.base_url, api_key=_PLACEHOLDER, http_client=wire, max_retries=0, **quiet
    )
    # The other providers cache a repeated prefix by default.
    settings = AnthropicModelSettings(anthropic_cache_messages=True)
    return AnthropicModel(
        name, provider=AnthropicProvider(anthropic_client=client), settings=settings
    )


def _gemini(route: ApiRoute, name: str, wire: EndpointClient) -> Model:
    from google.genai import Client
    from google.genai.types import HttpOptions, HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    options = HttpOptions(
        base_url=route.base_url, httpx_async_client=wire, retry_options=HttpRetryOptions(attempts=1)
    )
    client = Client(vertexai=False, api_key=_PLACEHOLDER, http_options=options)
    return GoogleModel(name, provider=GoogleProvider(client=client))


def _openai(route: ApiRoute, name: str, wire: EndpointClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models import openai
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(
        base_url=route.base_url, api_key=_PLACEHOLDER, http_client=wire, max_retries=0
    )
    if route.api is Api.RESPONSES:
        # Unlike Chat Completions, this API keeps each conversation unless it is told not to.
        settings = openai.OpenAIResponsesModelSettings(openai_store=False)
        provider = OpenAIProvider(openai_client=client)
        return openai.OpenAIResponsesModel(name, provider=provider, settings=settings)
    if route.provider is Provider.OPENROUTER:
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client))
    if route.provider is Provider.DEEPSEEK:
        from pydantic_ai.providers.deepseek import DeepSeekProvider

        return openai.OpenAIChatModel(name, provider=DeepSeekProvider(openai_client=client))
    # On any other server, a model's name says nothing of what it accepts.
    profile: Any = {}
    if route.provider is Provider.MISTRAL:
        profile["openai_chat_send_back_thinking_parts"] = False
    return openai.OpenAIChatModel(
        name, provider=OpenAIProvider(openai_client=client), profile=lambda _: profile
    )
