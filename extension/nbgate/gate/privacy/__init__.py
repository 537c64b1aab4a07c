"""Keep the data that `[[private]]` names from a model: by placeholders, or by asking first."""
