"""The worker's first code, given with `-c`. It reads the other modules from the channel."""

import json
import os
import sys
import types

if __name__ == "__main__":
    size, data = int(sys.argv.pop()), b""
    while len(data) < size and (more := os.read(3, size - len(data))):
        data += more
    for name, source in json.loads(data).items():
        module = sys.modules[name] = types.ModuleType(name)
        module.__package__ = name.partition(".")[0]
        exec(compile(source, f"<{name}>", "exec"), vars(module))
    os.set_inheritable(3, False)
    module.serve(3)
