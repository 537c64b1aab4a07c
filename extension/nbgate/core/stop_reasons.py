"""Tell from a provider's stop reason whether a model's message is whole."""

_WHOLE = {
    *("stop", "stop_sequence", "end_turn", "pause_turn", "eos", "eos_token"),
    *("tool_calls", "tool_call", "tool_use", "function_call", "complete", "completed"),
}


def is_cut_off(reason: str | None) -> bool:
    """Providers have many words for a cut, and add more, so an unknown one counts as a cut."""
    return bool(reason) and str(reason).lower() not in _WHOLE


def nothing_ran(reason: str) -> str:
    """What a model is told of each call in a message that was cut off."""
    return (
        f"Your message was cut off ({reason[:60]}), so none of its calls ran. If it reached the "
        "token limit, send fewer or shorter calls."
    )
