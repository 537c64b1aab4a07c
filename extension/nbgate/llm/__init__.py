"""A client for language models on an OpenAI-compatible endpoint."""
