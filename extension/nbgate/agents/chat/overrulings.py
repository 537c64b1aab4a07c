"""Tell a conversation's model that the user has overruled the reviewer on one of its calls."""

from nbgate.agents.chat.conversation import Conversation
from nbgate.client.link import link
from nbgate.core.chat import FindOverruled


def tell_of_overrulings(conversation: Conversation) -> None:
    """Ask the gate, since the user may have overruled from the inbox or the command line."""
    if not conversation.rejected_calls:
        return
    found = link().query(FindOverruled(call_ids=conversation.rejected_calls), dict[str, str])
    conversation.rejected_calls = tuple(
        each for each in conversation.rejected_calls if each not in found
    )
    conversation.news = " ".join(filter(None, (conversation.news, *found.values())))
