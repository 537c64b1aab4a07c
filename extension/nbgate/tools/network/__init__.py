"""The one way out to the network, for sandboxed programs and for `fetch`."""
