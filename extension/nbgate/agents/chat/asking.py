"""Get a conversation's next turn, shortening it or dropping pictures if the model needs that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nbgate import llm
from nbgate.agents.chat.conversation import Conversation
from nbgate.agents.chat.shortening import CONTEXT, fitted, size_of
from nbgate.core.model import JsonObject
from nbgate.llm import prompt_size

MAX_PICTURES = 8
"""The most that one request holds. Older ones are left out."""

_SHRINK = 0.6
_SMALLEST_CONTEXT = 1024
_PADDING = "\n" + " - ." * 8
_SHORTENED = (
    "The conversation has outgrown the model's context, so the model is sent less of its older "
    "parts. Your request is kept whole. `--new` starts afresh."
)
_NO_ROOM = (
    "The model's context is too small for this request and the tools. Give it a larger one, as "
    "with OLLAMA_CONTEXT_LENGTH or llama-server's --ctx-size, or shorten the request."
)
_NO_PICTURES = (
    "The model takes no pictures, so it is told of them in words. `images = false` under [model] "
    "saves trying."
)


@dataclass
class Asker:
    """Makes the requests to the model for one conversation."""

    endpoint: llm.Endpoint
    conversation: Conversation
    report: Callable[[llm.Progress], None]
    note: Callable[[str], None]

    def ask(self, system: JsonObject, tools: Sequence[JsonObject]) -> llm.Turn:
        try:
            return self._ask(system, tools)
        except llm.ModelError:
            self.conversation.has_failed = True
            raise

    def _ask(self, system: JsonObject, tools: Sequence[JsonObject]) -> llm.Turn:
        conversation = self.conversation
        limit, refusal = conversation.max_characters, None
        while True:
            messages = self._messages(limit, with_pictures=refusal is None)
            try:
                turn = self._complete([system, *map(_with_context_inlined, messages)], tools)
                break
            except llm.ModelError as error:
                if error.cause is llm.Cause.TOO_LONG:
                    limit = int(size_of(messages) * _SHRINK)
                    if size_of(self._messages(limit, refusal is None)) >= size_of(messages):
                        raise llm.ModelError(error.cause, f"{_NO_ROOM} {error.message}") from None
                # Servers word their refusal of a picture in many ways, so try without.
                elif error.cause is llm.Cause.REFUSED and any("images" in m for m in messages):
                    refusal = error
                else:
                    raise
                self.report(llm.Retrying(reason=error.message, seconds=0))
        conversation.max_characters = limit
        if refusal is not None:
            conversation.takes_pictures = False
            self.note(_NO_PICTURES)
        if limit is not None and size_of(self._messages(None, refusal is None)) > limit:
            self.note(_SHORTENED)
        return turn

    def _messages(self, limit: int | None, with_pictures: bool) -> list[JsonObject]:
        conversation = self.conversation
        allowed = with_pictures and self.endpoint.images and conversation.takes_pictures
        left, messages = MAX_PICTURES if allowed else 0, []
        for message in reversed(conversation.messages):
            images = message.get("images", [])[:left]
            left -= len(images)
            plain = {name: value for name, value in message.items() if name != "images"}
            messages.append(plain | {"images": images} if images else plain)
        messages.reverse()
        messages[conversation.request_index] |= {CONTEXT: conversation.context.text()}
        return messages if limit is None else fitted(messages, conversation.request_index, limit)

    def _complete(self, messages: list[JsonObject], tools: Sequence[JsonObject]) -> llm.Turn:
        """Raises if the token count shows that the server dropped a part, as Ollama does."""
        turn, tokens = self._turn_and_tokens(messages, tools)
        if tokens >= _SMALLEST_CONTEXT and llm.may_cut_silently(self.endpoint):
            if prompt_size.fills_a_context(tokens):
                # The size may be chance. Pad the prompt: if it is not cut, the count grows.
                self.report(llm.Retrying(reason="Its context may be full.", seconds=0))
                system = messages[0] | {"content": messages[0]["content"] + _PADDING}
                messages = [system, *messages[1:]]
                turn, tokens = self._turn_and_tokens(messages, tools)
            before = self._min_tokens(messages)
            if prompt_size.was_cut(messages, tokens, before):
                said = f"It counted {tokens:,} tokens, so it seems to have cut the prompt."
                raise llm.ModelError(llm.Cause.TOO_LONG, said)
        self.conversation.last_prompt = (tuple(messages), tokens)
        return turn

    def _turn_and_tokens(
        self, messages: list[JsonObject], tools: Sequence[JsonObject]
    ) -> tuple[llm.Turn, int]:
        # A model on a laptop can write for longer than any deadline, and the user can interrupt.
        turn = llm.complete(
            self.endpoint, messages, tools=tools, report=self.report, waits_while_streaming=True
        )
        return turn, turn.usage.input_tokens if turn.usage else 0

    def _min_tokens(self, messages: list[JsonObject]) -> int:
        """A lower bound on the token count, if these messages only extend the last prompt."""
        earlier, tokens = self.conversation.last_prompt
        added = messages[len(earlier) :]
        # After a user's message, many chat templates leave the earlier reasoning out.
        if tuple(messages[: len(earlier)]) != earlier or any(m["role"] == "user" for m in added):
            return 0
        return tokens + int(prompt_size.fewest_tokens(added))


def _with_context_inlined(message: JsonObject) -> JsonObject:
    if not message.get(CONTEXT):
        return {name: value for name, value in message.items() if name != CONTEXT}
    return {"role": message["role"], "content": f"{message[CONTEXT]}\n\n{message['content']}"}
