"""Give uv the settings that the user has given pip."""

from __future__ import annotations

import ast

_VARIABLES = {
    "index-url": ("UV_INDEX_URL",),
    "extra-index-url": ("UV_EXTRA_INDEX_URL",),
    "find-links": ("UV_FIND_LINKS",),
    "constraint": ("UV_CONSTRAINT",),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"),
    "timeout": ("UV_HTTP_TIMEOUT",),
    "default-timeout": ("UV_HTTP_TIMEOUT",),
    "retries": ("UV_HTTP_RETRIES",),
    "no-cache-dir": (),
    "cache-dir": (),
    "config-file": (),
    "break-system-packages": (),
    "disable-pip-version-check": (),
    "no-input": (),
    "progress-bar": (),
    "quiet": (),
    "require-virtualenv": (),
    "root-user-action": (),
}
_SEPARATORS = {"extra-index-url": " ", "find-links": ",", "constraint": " ", "trusted-host": " "}
_SECTIONS = ("global", "install", ":env:")
"""Each overrides those before it."""


def uv_settings(listed: str) -> dict[str, str] | None:
    """Variables for uv, from what `pip config list` prints. None if a setting has no equal."""
    found = dict(line.split("=", 1) for line in listed.splitlines() if "=" in line)
    # pip takes the best version from all of its indexes.
    settings = {"UV_INDEX_STRATEGY": "unsafe-best-match"}
    for section in _SECTIONS:
        for key in (key for key in found if key.startswith(f"{section}.")):
            name, value = key[len(section) + 1 :], ast.literal_eval(found[key])
            if name not in _VARIABLES:
                return None
            value = _SEPARATORS[name].join(value.split()) if name in _SEPARATORS else value
            settings.update(dict.fromkeys(_VARIABLES[name] if value else (), value))
    return settings
