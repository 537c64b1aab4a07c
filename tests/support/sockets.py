import socket


def connect_to(socket_server):
    """A caller's end of a new connection to a door in this process."""
    ours, theirs = socket.socketpair()
    socket_server.serve(theirs)
    return ours
