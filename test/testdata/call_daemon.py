"""Usage: call_daemon.py PORT STATE_DIR

Run as an agent's command, it pings the test's daemon on sockets that are hard to trace to it, and
prints each reply. The test, on outsider.sock, keeps the daemon paused while they are set up.
"""

import os
import socket
import sys

PING = b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
port, state_dir = int(sys.argv[1]), sys.argv[2]

outsider = socket.socket(socket.AF_UNIX)
outsider.connect("outsider.sock")
outsider.recv(1)

orphan = socket.socket(socket.AF_UNIX)
if os.fork() == 0:
    orphan.connect(f"{state_dir}/daemon.sock")
    os._exit(0)
os.wait()
orphan.sendall(PING)

near, far = socket.socketpair()
with socket.create_connection(("127.0.0.1", port)) as in_transit:
    in_transit.sendall(PING)
    socket.send_fds(near, [b"."], [in_transit.fileno()])

shared = socket.create_connection(("127.0.0.1", port))
shared.sendall(PING)
socket.send_fds(outsider, [b"."], [shared.fileno()])

print("connecting process gone:", orphan.makefile().readline(), end="")
print("shared with an outsider:", shared.makefile().readline(), end="")
outsider.recv(1)
with socket.socket(fileno=socket.recv_fds(far, 1, 1)[1][0]) as returned:
    print("held by no process:", returned.makefile().readline(), end="")
