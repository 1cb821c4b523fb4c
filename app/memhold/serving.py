"""A further worker. Its argument is the descriptor of the socket that it shares."""

import socket
import sys

from memhold.errors import MemholdError
from memhold.server.process.serve import serve_as_worker

if __name__ == "__main__":
    try:
        serve_as_worker(socket.socket(fileno=int(sys.argv[1])))
    except MemholdError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
