import pytest

from nbgate.core.lifecycle import Status, advance
from nbgate.core.text import harmless, one_line, plain, reveal


def test_invisible_and_steering_characters_are_spelt_out():
    assert reveal("a\u202eb\x1b\u200b\u00a0\u3164\r") == (
        "a⟨U+202E⟩b⟨U+001B⟩⟨U+200B⟩⟨U+00A0⟩⟨U+3164⟩⟨U+000D⟩"
    )
    assert reveal("größe\t名前\nمرحب") == "größe\t名前\nمرحب"


def test_one_line_is_one_line():
    assert one_line("a\nb", 10) == "a⏎b"
    assert one_line("abcdefgh", 5) == "abcd…"


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("10%\r50%\r100%\ndone\n", "100%\ndone\n"),
        ("a,b\r\n1,2\r\n", "a,b\n1,2\n"),
        ("50%\r\x1b[K", "50%"),
        ("\x1b[1;31mred\x1b[0m\x07", "red"),
        ("\x1b]8;;https://example.org\x1b\\link\x1b]8;;\x1b\\", "link"),
    ],
)
def test_output_reads_as_it_would_in_a_terminal(raw, shown):
    assert plain(raw) == shown


def test_only_colours_reach_a_terminal():
    assert harmless("\x1b[31mred\x1b[2J\x1b]52;c;eA==\x07\x9b") == "\x1b[31mred"


def test_a_call_cannot_succeed_without_running_or_go_on_once_it_has_ended():
    for before in (Status.RECEIVED, Status.WAITING):
        with pytest.raises(RuntimeError):
            advance(before, Status.OK)
    for ended in filter(lambda status: status.final, Status):
        with pytest.raises(RuntimeError):
            advance(ended, Status.RUNNING)
