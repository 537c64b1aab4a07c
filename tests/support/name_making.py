"""Every way in which a program can give something a name."""

SWAP = 'python -Sc "import ctypes; ctypes.CDLL(None).renameat2(-100, b{!r}, -100, b{!r}, 2)"'
EVERY_WAY = """
import json, os, socket, sys

def through_link(name):
    os.symlink(name, link := os.urandom(4).hex())
    open(link, "w")

open("plain", "w").close()
ways = {
    "open": lambda name: open(name, "w"),
    "open to read": lambda name: os.open(name, os.O_CREAT),
    "open by a folder": lambda name: os.open(name, os.O_CREAT, dir_fd=os.open(".", 0)),
    "open by /proc": lambda name: open(f"/proc/self/cwd/{name}", "w"),
    "open by a link": through_link,
    "pipe": os.mkfifo,
    "socket": lambda name: socket.socket(socket.AF_UNIX).bind(name),
    "link": lambda name: os.symlink("plain", name),
    "hard link": lambda name: os.link("plain", name),
    "rename": lambda name: os.rename("plain", name),
}
made = []
for name in sys.argv[1:]:
    for way, attempt in ways.items():
        try:
            attempt(name)
            made.append([name, way])
            os.unlink(name)
            open("plain", "w").close()
        except OSError:
            pass
print(json.dumps(made))
"""
