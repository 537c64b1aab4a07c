from tests.policy.world import rule

SHELL = rule("allow", tool="shell", command=["curl", "python", "git", "cat", "echo", "sleep"])
LOOPBACK = rule("allow", host="127.0.0.1")


def said(result):
    assert result.ok, result.text
    return result.stdout
