"""Work out from an endpoint's settings which API to speak, at which address, with which headers."""

from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, urlsplit

from nbgate.core.model import TextEnum
from nbgate.core.providers import Provider
from nbgate.llm.turn import Endpoint

_HOSTS = {
    "api.deepseek.com": Provider.DEEPSEEK,
    "api.mistral.ai": Provider.MISTRAL,
    "openrouter.ai": Provider.OPENROUTER,
}
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
# Consoles show a request's whole address, and users copy that.
_OPERATIONS = ("/chat/completions", "/responses", "/messages")


class Api(TextEnum):
    """A wire format."""

    CHAT = "Chat Completions"
    RESPONSES = "Responses"
    ANTHROPIC = "Messages"
    GEMINI = "generateContent"


_APIS = {
    Provider.OPENAI: Api.RESPONSES,
    Provider.ANTHROPIC: Api.ANTHROPIC,
    Provider.GOOGLE: Api.GEMINI,
}


@dataclass(frozen=True)
class ApiRoute:
    """How to reach an endpoint's model."""

    provider: Provider
    api: Api
    base_url: str
    query: tuple[tuple[str, str], ...]

    def through_responses(self) -> "ApiRoute":
        """The same server's Responses API. Azure has it beside the deployments, not under them."""
        root, is_deployment, _ = self.base_url.partition("/openai/deployments/")
        if not is_deployment:
            return replace(self, api=Api.RESPONSES)
        query = tuple(pair for pair in self.query if pair[0] != "api-version")
        return ApiRoute(self.provider, Api.RESPONSES, f"{root}/openai/v1", query)

    def credentials(self, key: str) -> dict[str, str]:
        if not key:
            return {}
        if self.provider is Provider.AZURE and not key.startswith(
            "eyJ"
        ):  # An Entra token's prefix.
            return {"api-key": key}
        name = {Api.ANTHROPIC: "x-api-key", Api.GEMINI: "x-goog-api-key"}.get(self.api)
        return {name: key} if name else {"authorization": f"Bearer {key}"}


def route_of(endpoint: Endpoint) -> ApiRoute:
    parts = urlsplit(endpoint.url)
    query, path = tuple(parse_qsl(parts.query)), parts.path.rstrip("/")
    provider = endpoint.provider or _provider_at(parts.hostname or "", dict(query))
    api = Api.RESPONSES if path.endswith("/responses") else _APIS.get(provider, Api.CHAT)
    for operation in _OPERATIONS:
        path = path.removesuffix(operation)
    if api in (Api.ANTHROPIC, Api.GEMINI):  # Their SDKs add the version.
        path = path.removesuffix("/v1").removesuffix("/v1beta")
    elif provider is Provider.AZURE and not path:
        path = f"/openai/deployments/{endpoint.model}" if query else "/openai/v1"
    return ApiRoute(provider, api, f"{parts.scheme}://{parts.netloc}{path}", query)


def may_cut_silently(endpoint: Endpoint) -> bool:
    """The known providers refuse a prompt that is too long. Some local servers drop a part."""
    return route_of(endpoint).provider is Provider.COMPATIBLE


def _provider_at(host: str, query: dict[str, str]) -> Provider:
    """Infer only Chat Completions providers, since `extra_params` may assume that API."""
    if host.endswith(_AZURE_HOSTS) or "api-version" in query:
        return Provider.AZURE
    return _HOSTS.get(host, Provider.COMPATIBLE)
