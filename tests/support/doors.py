import socket


def connect_to(door):
    """A caller's end of a new connection to a door in this process."""
    ours, theirs = socket.socketpair()
    door.serve(theirs)
    return ours
