"""Started by a pool, never by hand: `zygote FD METHOD`, or `worker FD` where workers can't be forked."""

import socket
import sys

from kernelopt.tools.worker import serve, zygote

if __name__ == "__main__":
    role, connection = sys.argv[1], socket.socket(fileno=int(sys.argv[2]))
    connection.set_inheritable(False)
    if role == "zygote":
        zygote.main(connection, sys.argv[3])
    else:
        serve.main(connection)
