"""The launcher: a small process that forks a keeper for each program.

    gate --- launcher --- keeper --- program --- ...

A keeper confines its program, answers the system calls that are trapped, and kills the whole tree
when the program ends or the gate lets go. This package is loaded without the rest of nbgate, so it
uses relative imports and the standard library alone.
"""
