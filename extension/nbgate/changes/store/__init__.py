"""The on-disk storage of change sets' contents, and their eviction when space is short."""
