"""Which model to ask: `[model]` in the gate's policy, filled out from the kernel's environment."""

import os

from nbgate.client.link import link
from nbgate.core.call import Caller
from nbgate.core.chat import GetModel
from nbgate.core.errors import ErrorCode, GateError
from nbgate.core.model import JsonObject
from nbgate.core.providers import DEFAULT_URLS, KEY_VARIABLES, Provider
from nbgate.llm import Endpoint

_SETUP_HELP = """{why} For a local one, under Ollama, put this in the nbgate.toml of your Jupyter \
config folder (`jupyter --config-dir`):

  [model]
  url = "http://127.0.0.1:11434/v1"
  model = "qwen3:8b"
  # key = "${{MODEL_KEY}}"

Any OpenAI-compatible endpoint will do. In place of `url`, `provider` can name openai, anthropic, \
google, deepseek, mistral or openrouter. Or set OPENAI_MODEL in the kernel, with OPENAI_API_KEY or \
OPENAI_BASE_URL. A workspace's own nbgate.toml counts only after `%tool trust`."""


class AgentEndpoint(Endpoint):
    """`[model]`, with all that it leaves out filled in."""

    notebook_context: bool = True


def endpoint_for(caller: Caller) -> AgentEndpoint:
    """Return the configured model, or raise a `GateError` that says how to configure one."""
    settings: JsonObject = link().query(GetModel(caller=caller), JsonObject)
    provider = Provider(settings.get("provider", Provider.COMPATIBLE))
    if "url" not in settings and provider in DEFAULT_URLS:
        keys = (settings.get("key"), *map(os.environ.get, KEY_VARIABLES[provider]))
        settings |= {"url": DEFAULT_URLS[provider], "key": next(filter(None, keys), None)}
    elif "url" not in settings and provider is Provider.COMPATIBLE:
        # Without a `url` in the policy, use OPENAI_BASE_URL or OpenAI. OPENAI_API_KEY is never sent
        # to a URL from the policy.
        if key := settings.get("key") or os.environ.get("OPENAI_API_KEY"):
            settings |= {"key": key, "url": DEFAULT_URLS[Provider.OPENAI]}
        if url := os.environ.get("OPENAI_BASE_URL"):
            settings["url"] = url
    if "model" not in settings and os.environ.get("OPENAI_MODEL"):
        settings["model"] = os.environ["OPENAI_MODEL"]
    if not {"url", "model"} <= settings.keys():
        why = "The model has no name." if "url" in settings else "No model is set up."
        raise GateError(ErrorCode.NOT_FOUND, _SETUP_HELP.format(why=why))
    return AgentEndpoint.model_validate(settings)
