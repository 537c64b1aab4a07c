"""Policy, inline approval, a sandbox and a journal for AI agents in notebooks."""
