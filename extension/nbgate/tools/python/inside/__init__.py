"""What runs in the worker.

The caller's Python may hold another version of nbgate, and the sandbox need not show the gate's.
So the gate sends the source of these modules, and they import only the standard library and each
other, by relative names.
"""
