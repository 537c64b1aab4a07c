"""Put the chunks of a server that is only roughly OpenAI-compatible into OpenAI's exact form.

Left as they are, two calls would be merged into one, and a cut answer could pass for a whole one.
"""

import json
from typing import Any

from nbgate.llm import failures

_DONE = b"data: [DONE]\n\n"


class ChatChunks:
    """Rewrites the events of one Chat Completions stream, and notes how it ended."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        """As the server sent it. None until the stream says that it is over."""
        self._calls: list[tuple[object, object]] = []
        """The index and id that the server gave each call."""
        self.signatures: dict[int, dict[str, Any]] = {}
        """By a call's position, its `extra_content`, which Gemini's compatible API wants back."""
        self._named: set[int] = set()
        """The calls whose name has come. Some servers repeat it in every chunk."""

    def of_line(self, line: bytes) -> bytes:
        if not line.startswith(b"data:") or not (data := line.removeprefix(b"data:").strip()):
            return b""
        if data == b"[DONE]":
            self.finish_reason = self.finish_reason or "stop"
            return _DONE
        return self._event(failures.answer_in(data, in_stream=True))

    def of_completion(self, completion: dict[str, Any]) -> bytes:
        """The stream for the answer of a server that does not stream."""
        if not completion.get("choices"):
            raise failures.malformed()
        return self._event(completion) + self.of_line(_DONE)

    def _event(self, chunk: dict[str, Any]) -> bytes:
        try:
            choices = [self._choice(c) for c in chunk.get("choices") or () if not c.get("index")]
        except (AttributeError, KeyError, TypeError):
            raise failures.malformed() from None
        chunk |= {"object": "chat.completion.chunk", "choices": choices}
        return f"data: {json.dumps(chunk)}\n\n".encode()

    def _choice(self, choice: dict[str, Any]) -> dict[str, Any]:
        message = choice.pop("message", None)
        delta = choice.get("delta") or message or {}
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if isinstance(parts := delta.get("content"), list):  # Mistral's reasoning models
            thoughts = [text for part in parts for text in part.get("thinking", ())]
            delta |= {"content": _joined(parts), "reasoning_content": _joined(thoughts)}
        if not isinstance(delta.get("content") or "", str):
            raise TypeError
        for call in delta.get("tool_calls") or ():
            self._assign_index(call)
        return choice | {"index": 0, "delta": delta}

    def _assign_index(self, call: dict[str, Any]) -> None:
        """Some servers give no index, or 0 to every call. A new id, or else a name, starts one."""
        function, index = call.setdefault("function", {}), call.get("index")
        if isinstance(function.get("arguments"), dict):
            function["arguments"] = json.dumps(function["arguments"])
        known = [n for n, (given, _) in enumerate(self._calls) if index in (None, given)]
        is_new = not known or (
            function.get("name")
            and (index is None or call.get("id") not in (None, "", self._calls[known[-1]][1]))
        )
        if is_new:
            self._calls.append((index, call.get("id")))
            call["index"] = len(self._calls) - 1
            function["name"] = function.get("name") or ""
        else:
            call["index"] = known[-1]
            call.pop("id", None)
            if call["index"] in self._named:
                function.pop("name", None)
        if isinstance(signature := call.pop("extra_content", None), dict):
            self.signatures[call["index"]] = signature
        if function.get("name"):
            self._named.add(call["index"])


def _joined(parts: list[dict[str, Any]]) -> str:
    return "".join(part["text"] for part in parts if part.get("type") == "text")
