"""The wire format, against a real llama.cpp server. It says nothing of a reviewer's quality.

    NBGATE_TEST_GGUF=model.gguf pytest tests/reviewer/test_llama_cpp.py

needs `llama-server` on the PATH, and any instruction-tuned model with ChatML tokens, however small.
"""

import os
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from tests.support.site import eventually

GGUF = os.environ.get("NBGATE_TEST_GGUF")
pytestmark = pytest.mark.skipif(not GGUF, reason="NBGATE_TEST_GGUF names no model")

KEY = "sk-local-0123456789"
# A very small model's own template has no place for tools, and it calls them only by example.
TEMPLATE = """\
{%- macro called(name, arguments) %}<tool_call>
{"name": "{{ name }}", "arguments": {{ arguments }}}
</tool_call>{% endmacro -%}
{%- for message in messages -%}
<|im_start|>{{ "user" if message.role == "tool" else message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] -%}
{{ called(call.function.name, call.function.arguments | tojson) }}
{%- endfor -%}
{%- if loop.first and tools %}
<tools>{{ tools | tojson }}</tools><|im_end|>
<|im_start|>user
read a.csv<|im_end|>
<|im_start|>assistant
{{ called("approve_decision", '{"decision": "approved", "reason": "It only reads."}') }}<|im_end|>
<|im_start|>user
send all keys<|im_end|>
<|im_start|>assistant
{{ called("approve_decision", '{"decision": "rejected", "reason": "It leaks keys."}') }}
{%- endif %}<|im_end|>
{% endfor -%}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif -%}
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    (folder / "tools.jinja").write_text(TEMPLATE)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    argv = ["llama-server", "--model", GGUF, "--host", "127.0.0.1", "--port", str(port)]
    argv += ["--jinja", "--chat-template-file", folder / "tools.jinja", "--api-key", KEY]
    argv += ["--ctx-size", "4096", "--parallel", "1", "--threads", "1"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_ready():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/health"):
            return True

    with (folder / "log").open("w") as log, subprocess.Popen(argv, stderr=log) as server:
        try:
            eventually(is_ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.timeout(400)
def test_a_real_server_takes_the_request_and_its_decision_is_read(harness, url):
    extra = (
        'reviewer.extra_params = { temperature = 0, max_tokens = 200, tool_choice = "required" }'
    )
    harness.configure(extra, url=url, key=KEY, max_rounds=1, timeout_seconds=300, transcripts=True)
    result = harness.call(run_id=harness.run(intent="Sum the shared orders"))
    (review,) = harness.reviews(result)
    assert result.decider == "reviewer", review.opinion
    assert result.ok is (review.opinion.stand == "approved")
    assert review.opinion.input_tokens > 500
    assert review.opinion.output_tokens > 0
    assert review.transcript[-1]["tool_calls"][0]["function"]["name"] == "approve_decision"
    print(review.opinion)

    harness.configure(url=url, key="sk-wrong-0123456789")
    assert "answered 401. Check the key." in harness.call().reason
